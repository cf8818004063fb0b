//! Which variant keys a piece of a recipe uses.
//!
//! The test is textual, with conda-build's blind spots and false alarms, since the build hash has
//! to come out the same.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::dependency::{Dependency, Requirements};
use crate::plan::{Language, Script};
use crate::selector;
use crate::text::{Lines, TextFile};
use crate::variant::Variant;

pub(super) struct Scanner<'a> {
    pub file: &'a TextFile,
    /// The lines that selectors kept, before Jinja.
    pub selected: &'a Lines,
    pub variant: &'a Variant,
    pub ignore_build_only: &'a [String],
}

impl Scanner<'_> {
    /// The lines from `first` up to the next that is indented no further. Jinja and comments go on.
    pub fn block(&self, first: usize) -> Range<usize> {
        let mut lines = self.file.text.lines().skip(first - 1);
        let head = lines.next().unwrap_or_default();
        match lines.position(|line| ends_block(head, line)) {
            Some(length) => first..first + 1 + length,
            None => first..usize::MAX,
        }
    }

    /// The keys used on the lines that are `inside`.
    pub fn keys(
        &self,
        inside: impl Fn(usize) -> bool,
        requirements: &Requirements,
        script: Option<&Script>,
    ) -> BTreeSet<String> {
        // A selector counts even on a line that it drops.
        let mut selectors = Vec::new();
        for (line, number) in self.file.text.lines().zip(1..) {
            if inside(number) {
                selectors.extend(selector::split(line).selector);
            }
        }
        let kept = self.selected.iter().filter(|line| inside(line.number));
        let lines: Vec<_> = kept.map(|line| line.text.as_str()).collect();
        let requirement_lines = requirements_section(&lines);

        let mut used = BTreeSet::new();
        for key in self.variant.keys() {
            let in_recipe = if requirement_lines.iter().any(|line| line_uses(line, key)) {
                !self.is_irrelevant(key, requirements) && !is_only_pinned_to_run(key, requirements)
            } else {
                lines.iter().any(|line| line_uses(line, key))
                    || selectors
                        .iter()
                        .any(|selector| selector_uses(selector, key))
            };
            if in_recipe || script.is_some_and(|script| script_uses(script, key)) {
                used.insert(key.clone());
            }
        }
        if ["c_compiler", "cxx_compiler", "c_stdlib"]
            .iter()
            .any(|key| used.contains(*key))
        {
            used.insert("CONDA_BUILD_SYSROOT".into());
        }
        used
    }

    /// A run-only dependency does not change the build, nor does a build-only interpreter.
    pub fn is_irrelevant(&self, key: &str, requirements: &Requirements) -> bool {
        let lists = |dependencies: &[Dependency]| {
            dependencies
                .iter()
                .any(|dependency| dependency.name().replace('-', "_") == key)
        };
        // conda-build compares run requirements as they are written: `c-compiler` is not `c_compiler` there.
        let is_run = requirements
            .run
            .iter()
            .any(|dependency| dependency.text() == Some(key));
        if lists(&requirements.host) {
            false
        } else if lists(&requirements.build) {
            !is_run && self.ignore_build_only.iter().any(|ignored| ignored == key)
        } else {
            is_run
        }
    }
}

/// conda-build looks for keys while `pin_subpackage` still gives a bare name, which in `run` alone does not count.
fn is_only_pinned_to_run(key: &str, requirements: &Requirements) -> bool {
    let mut installed = requirements.build.iter().chain(&requirements.host);
    requirements.pinned_to_run.iter().any(|name| name == key)
        && !installed.any(|dependency| dependency.name().replace('-', "_") == key)
}

/// A key's list may be indented no further than the key itself.
fn ends_block(head: &str, line: &str) -> bool {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_item = |line: &str| line.trim_start().starts_with('-');
    if !is_item(line) && !line.trim_start().starts_with(char::is_alphanumeric) {
        return false;
    }
    indent(line) < indent(head)
        || (indent(line) == indent(head) && (is_item(head) || !is_item(line)))
}

/// From the first `requirements:` up to the next top-level key.
fn requirements_section<'a>(lines: &'a [&'a str]) -> &'a [&'a str] {
    let Some(start) = lines.iter().position(|line| line.contains("requirements:")) else {
        return &[];
    };
    let end =
        (start + 1..lines.len()).find(|index| lines[*index].starts_with(char::is_alphanumeric));
    &lines[start..end.unwrap_or(lines.len())]
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The text before and after each occurrence of `word`.
fn around<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices(word)
        .map(move |(at, _)| (&text[..at], &text[at + word.len()..]))
}

fn selector_uses(selector: &str, key: &str) -> bool {
    around(selector, key).any(|(before, after)| {
        !before.ends_with(is_word)
            && after
                .chars()
                .next()
                .is_none_or(|next| next.is_whitespace() || "=<>!".contains(next))
    })
}

fn line_uses(line: &str, key: &str) -> bool {
    is_bare_item(line, key)
        || (line.contains('{')
            && (calls_toolchain(line, key)
                || around(line, key).any(|(before, after)| {
                    opens_expression(before, after) || is_in_statement(before, after)
                })))
}

/// Whether the line is an indented list item of only the key, which a comment may follow.
fn is_bare_item(line: &str, key: &str) -> bool {
    let mut words = line.split_whitespace();
    line.starts_with(char::is_whitespace)
        && words.next() == Some("-")
        && words
            .next()
            .is_some_and(|name| name.len() == key.len() && name.replace('-', "_") == key)
        && words.next().is_none_or(|rest| rest.starts_with(['#', '[']))
}

/// `{{ compiler('c') }}` uses `c_compiler` and `c_compiler_version`; likewise `stdlib` and `cdt`.
fn calls_toolchain(line: &str, key: &str) -> bool {
    if key.starts_with("cdt_") {
        return around(line, "cdt(").any(|(before, _)| before.trim_end().ends_with("{{"));
    }
    let Some((language, function)) = key.strip_suffix("_version").unwrap_or(key).rsplit_once('_')
    else {
        return false;
    };
    let quotes = ['\'', '"'];
    matches!(function, "compiler" | "stdlib")
        && around(line, function).any(|(before, after)| {
            let argument = after
                .strip_prefix('(')
                .and_then(|rest| rest.strip_prefix(quotes)?.strip_prefix(language));
            before.trim_end().ends_with('{')
                && argument.is_some_and(|rest| rest.starts_with(quotes))
        })
}

/// Whether the key between `before` and `after` is the first thing in `{{ … }}`, or what a pin names.
fn opens_expression(before: &str, after: &str) -> bool {
    let Some((_, opening)) = before.rsplit_once('{') else {
        return false;
    };
    let opening = opening.trim_start();
    let pin_call = opening
        .strip_prefix("pin_")
        .and_then(|call| call.split_once('('));
    let is_pinned =
        pin_call.is_some_and(|(_, argument)| matches!(argument.trim_start(), "'" | "\""));
    let is_closed = after.get(1..).is_some_and(|rest| rest.contains("}}"));
    (opening.is_empty() || is_pinned) && !after.starts_with(is_word) && is_closed
}

/// Whether the key between `before` and `after` is in `{% … %}`. In a condition, part of a word will do.
fn is_in_statement(before: &str, after: &str) -> bool {
    let is_closed = after
        .split_once('%')
        .is_some_and(|(_, rest)| rest.starts_with('}'));
    if !is_closed {
        return false;
    }
    let starts_word = !before.ends_with(is_word);
    let ends_word = !after.starts_with(is_word);
    around(before, "{%").any(|(_, statement)| {
        let statement = statement.trim();
        if statement.starts_with("for") {
            statement.ends_with("in") && ends_word
        } else if statement.starts_with("set") {
            statement.contains('=') && starts_word && ends_word
        } else {
            statement.starts_with("if") || statement.starts_with("elif")
        }
    })
}

fn script_uses(script: &Script, key: &str) -> bool {
    match script.language {
        Language::Batch => script.text.contains(&format!("%{key}%")),

        Language::Bash => script
            .text
            .lines()
            .any(|line| first_expansion_is(line, key)),
        _ => false,
    }
}

/// conda-build looks no further than a line's first `$`.
fn first_expansion_is(line: &str, key: &str) -> bool {
    let Some((_, expansion)) = line.split_once('$') else {
        return false;
    };
    let expansion = expansion.strip_prefix('{').unwrap_or(expansion);
    let Some(rest) = expansion.trim_start().strip_prefix(key) else {
        return false;
    };
    rest.chars()
        .next()
        .is_none_or(|next| next.is_whitespace() || "|}".contains(next))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const KEYS: [&str; 6] = [
        "c_compiler",
        "c_compiler_version",
        "cdt_name",
        "lib_z",
        "mpi",
        "python",
    ];

    fn scan<T>(recipe: &str, read: impl FnOnce(&Scanner) -> T) -> T {
        let file = TextFile::new(Path::new("meta.yaml"), recipe);
        read(&Scanner {
            file: &file,
            selected: &file.lines(),
            variant: &KEYS.map(|key| (key.to_owned(), "1".to_owned())).into(),
            ignore_build_only: &["python".to_owned()],
        })
    }

    fn used(recipe: &str, requirements: &Requirements, script: Option<&Script>) -> String {
        let keys = scan(recipe, |scanner| {
            scanner.keys(|_| true, requirements, script)
        });
        Vec::from_iter(keys).join(" ")
    }

    #[test]
    fn a_recipe_line_uses_what_conda_build_finds_in_it() {
        for (line, expected) in [
            ("a: {{ mpi }}", "mpi"),
            ("a: {{ mpi.upper() }}", "mpi"),
            ("- {{ pin_compatible('mpi') }}", "mpi"),
            ("{% set a = mpi %}", "mpi"),
            ("{% for a in mpi %}", "mpi"),
            ("a: b  # [mpi == 'x']", "mpi"),
            ("  - lib-z", "lib_z"),
            ("  - mpi  # a comment", "mpi"),
            ("- {{ cdt('x11') }}", "cdt_name"),
            (
                "- {{ compiler('c') }}",
                "CONDA_BUILD_SYSROOT c_compiler c_compiler_version",
            ),
            ("- {{ compiler('cxx') }}", ""),
            ("  - mpi >=1", ""),
            ("a: {{ mpich }}", ""),
            ("{% set mpi = 1 %}", ""),
            // A false alarm, then two blind spots.
            ("{% if compiled %}", "mpi"),
            ("a: {{ 'x' ~ mpi }}", ""),
            ("a: b  # [mpi.startswith('x')]", ""),
        ] {
            assert_eq!(
                used(line, &Requirements::default(), None),
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn a_script_uses_only_what_conda_build_finds_in_it() {
        for (language, text, expected) in [
            (Language::Bash, "echo $mpi", "mpi"),
            (Language::Bash, "echo ${mpi}/x", "mpi"),
            (Language::Bash, "# $mpi", "mpi"),
            (Language::Bash, "echo $PREFIX $mpi", ""),
            (Language::Bash, "echo \"$mpi\"", ""),
            (Language::Batch, "echo %PREFIX% %mpi%", "mpi"),
            (Language::Python, "os.environ['mpi']", ""),
        ] {
            let script = Script::new(language, text);
            assert_eq!(
                used("", &Requirements::default(), Some(&script)),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_requirement_counts_only_where_it_changes_the_build() {
        for (name, sections, expected) in [
            ("mpi", "build", "mpi"),
            ("mpi", "host run", "mpi"),
            ("mpi", "run", ""),
            ("python", "build", ""),
            ("python", "build run", "python"),
            ("python", "host", "python"),
        ] {
            let list = |section| {
                Vec::from_iter(sections.contains(section).then(|| Dependency::parse(name)))
            };
            let requirements = Requirements {
                build: list("build"),
                host: list("host"),
                run: list("run"),
                ..Requirements::default()
            };
            let recipe = format!("requirements:\n  any:\n    - {name}");
            assert_eq!(
                used(&recipe, &requirements, None),
                expected,
                "{name} in {sections}"
            );
        }
    }

    #[test]
    fn a_block_runs_to_the_next_line_of_its_rank() {
        let recipe = "outputs:\n- name: a\n  b: c\n{% if x %}\n# d\n- name: e\nabout:\n  f: g";
        for (first, expected) in [(1, 1..7), (2, 2..6), (6, 6..7), (7, 7..usize::MAX)] {
            assert_eq!(scan(recipe, |scanner| scanner.block(first)), expected);
        }
    }
}
