//! Reading a script's text for the environment variables that it looks up.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Decides which forms read a variable: `$(name)` does in a makefile, but runs a command in bash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Dialect {
    Shell,
    Batch,
    Make,
    Other,
}

impl Dialect {
    pub fn of_file(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()) {
            None if path.ends_with("Makefile") => Self::Make,
            None | Some("sh" | "bash") => Self::Shell,
            Some("mk") => Self::Make,
            Some("bat" | "cmd") => Self::Batch,
            Some(_) => Self::Other,
        }
    }
}

/// A way to read variables. Every word that the pattern's group captures is a variable's name.
struct Lookup {
    /// `None` for all of them, since scripts embed one another's languages.
    dialect: Option<Dialect>,
    pattern: Regex,
}

static LOOKUPS: LazyLock<Vec<Lookup>> = LazyLock::new(|| {
    let lookup = |dialect, pattern| Lookup {
        dialect,
        pattern: compile(pattern),
    };
    vec![
        // $name, ${name:-x}, ${#name}
        lookup(None, r"\$(?:\{+\s*[#!]?)?(\w+)"),
        // os.environ["name"], os.environ.get("name"), getenv("name"), $ENV{name}
        lookup(None, r#"(?i:env)\w*(?:\.\w+)?\s*[\[({]\s*["']?([\w-]+)"#),
        // printenv name, [[ -v name ]]
        lookup(None, r#"(?:\bprintenv|\[\s+-v)\s+["']?([\w-]+)"#),
        // env | grep name
        lookup(Some(Dialect::Shell), r"\b(?:print)?env\s*\|([^;)\n]*)"),
        // $((name + 1))
        lookup(Some(Dialect::Shell), r"\(\((.*?)\)\)"),
        lookup(Some(Dialect::Batch), r"[%!](\w+)[%!:]"),
        lookup(Some(Dialect::Make), r"\$\((\w+)"),
    ]
});

/// The group is absent where the environment is not asked for a literal name.
static ENVIRONMENT: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"\b(?:environ|getenv)\b(?:\.\w+)?(\s*[\[(]\s*["'])?"#));
static QUOTED_WORD: LazyLock<Regex> = LazyLock::new(|| compile(r#"["'{]([\w-]+)["'}]"#));
static INDIRECT_EXPANSION: LazyLock<Regex> = LazyLock::new(|| compile(r"\$\{!\w+[}:]"));
static HEREDOC: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(?:^|[^<])<<-?\s*["'\\]?([A-Za-z_]\w*)"#));

pub(crate) fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// A script without its comments.
pub(crate) struct Code {
    pub text: String,
    dialect: Dialect,
}

impl Code {
    pub fn new(script: &str, dialect: Dialect) -> Self {
        let mut text = String::new();
        let mut open_quote = None;
        // In a here-document, `#define X $name` is no comment.
        let mut heredoc_end: Option<String> = None;
        for line in script.lines() {
            if let Some(end) = &heredoc_end {
                if line.trim() == end {
                    heredoc_end = None;
                }
                text.push_str(line);
            } else if dialect != Dialect::Batch {
                let code = before_comment(line, &mut open_quote);
                heredoc_end = HEREDOC.captures(code).map(|found| found[1].to_owned());
                text.push_str(code);
            } else if !is_batch_comment(line) {
                text.push_str(line);
            }
            text.push('\n');
        }
        Self { text, dialect }
    }

    /// The variables that it may read. Where it computes a name, any word that could be one counts.
    pub fn variables(&self) -> BTreeSet<&str> {
        let text = self.text.as_str();
        let mut names = BTreeSet::new();
        for lookup in LOOKUPS.iter() {
            if lookup.dialect.is_none_or(|dialect| dialect == self.dialect) {
                names.extend(captured(&lookup.pattern, text).flat_map(words));
            }
        }
        if ENVIRONMENT
            .captures_iter(text)
            .any(|found| found.get(1).is_none())
        {
            names.extend(captured(&QUOTED_WORD, text));
        }
        if INDIRECT_EXPANSION.is_match(text) {
            names.extend(words(text));
        }
        names
    }
}

/// The first group of each match.
pub(super) fn captured<'a>(pattern: &Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    let groups = pattern.captures_iter(text).filter_map(|found| found.get(1));
    groups.map(|group| group.as_str())
}

/// A key may hold `-`, which is also an operator, so `a-b` gives `a-b`, `a` and `b`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let hyphenated = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    hyphenated.flat_map(|word| word.split('-').chain([word]))
}

/// The line up to a `#` that starts a word outside quotes. A quote may stay open for later lines.
fn before_comment<'a>(line: &'a str, open_quote: &mut Option<char>) -> &'a str {
    let mut characters = line.char_indices();
    let mut starts_word = true;
    while let Some((at, character)) = characters.next() {
        match (character, *open_quote) {
            ('\\', None | Some('"')) => {
                characters.next();
            }
            ('"' | '\'', None) => *open_quote = Some(character),
            ('#', None) if starts_word => return &line[..at],
            (_, Some(quote)) if character == quote => *open_quote = None,
            _ => {}
        }
        starts_word = character.is_whitespace();
    }
    line
}

fn is_batch_comment(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '\t', '@']).to_lowercase();
    line.starts_with("::") || line.starts_with("rem ")
}

#[cfg(test)]
mod tests {
    use super::Dialect::{Batch, Make, Other, Shell};
    use super::*;

    #[test]
    fn a_variable_is_read_in_many_ways() {
        for (dialect, script) in [
            (Shell, "echo $flavor"),
            (Shell, "cp $SRC_DIR/x \"$PREFIX/$flavor.txt\""),
            (Shell, "echo ${flavor:-a}"),
            (Shell, "echo ${#flavor}"),
            (Shell, "echo ${x#y} $flavor"),
            (Shell, "echo $((flavor-1))"),
            (Shell, "printenv flavor"),
            (Shell, "env | grep ^flavor="),
            (Shell, "[[ -v flavor ]]"),
            (Shell, "name=flavor; echo ${!name}"),
            (Shell, "echo \"a # $flavor\""),
            (Shell, "echo \"a\n# $flavor\""),
            (Shell, "cat > a.h <<EOF\n#define FLAVOR $flavor\nEOF"),
            (Shell, "python -c 'import os; print(os.getenv(\"flavor\"))'"),
            (Other, "os.environ['flavor']"),
            (Other, "os.environ.get(\n    \"flavor\")"),
            (Other, "'flavor' in os.environ"),
            (Other, "e = os.environ\nprint(e['flavor'])"),
            (Other, "'{flavor}'.format(**os.environ)"),
            (Other, "set(X $ENV{flavor})"),
            (Make, "all:\n\techo $(flavor)"),
            (Batch, "echo %flavor%"),
        ] {
            assert!(
                Code::new(script, dialect).variables().contains("flavor"),
                "{script}"
            );
        }
    }

    #[test]
    fn a_mention_reads_nothing() {
        for (dialect, script) in [
            (Shell, "# $flavor"),
            (Shell, "make  # it's not for $flavor\n# nor ${flavor}"),
            (Shell, "cat <<EOF\nit's\nEOF\n# $flavor"),
            (Shell, "cat <<< word\n# $flavor"),
            (Shell, "echo flavor $flavors $my_flavor $FLAVOR"),
            (Shell, "echo $(flavor)"),
            (Shell, "echo flavor ${!array[@]}"),
            (Other, "print('flavor', os.environ['PREFIX'])"),
            (Other, "# os.environ['flavor']"),
            (Batch, "REM %flavor%\n:: %flavor%"),
        ] {
            assert!(
                !Code::new(script, dialect).variables().contains("flavor"),
                "{script}"
            );
        }
    }
}
