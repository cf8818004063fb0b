//! Which files of the recipe's folder a script may run.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::code::{Code, captured, compile};
use crate::glob::Globs;

/// Commands that run none of their arguments. An activation script that is only copied reads its
/// variables on the user's machine, and not in the build.
const HANDLE_FILES: [&str; 12] = [
    "cat", "chmod", "copy", "cp", "echo", "install", "ln", "mv", "patch", "rm", "sed", "test",
];

static RECIPE_PATH: LazyLock<Regex> = LazyLock::new(|| compile(r#"RECIPE_DIR\}?"?/([^\s;|&)]+)"#));
/// Such as `steps/*.sh`, which a script may use after it has entered the recipe's folder or a copy.
static RELATIVE_PATH: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(?:^|\s)"?(?:\./)?(\w[\w.-]*/[^\s;|&)]*[*$][^\s;|&)]*)"#));
static EXPANSION: LazyLock<Regex> = LazyLock::new(|| compile(r"\$\{[^}]*\}|\$\w+"));
static IMPORT: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:\bimport|\bfrom|\s-m) ([\w., ]+)"));

/// The files that a script names, other than to copy or edit them.
pub(super) struct Calls {
    names: BTreeSet<String>,
    patterns: Globs,
}

impl Calls {
    pub fn of(code: &Code) -> Self {
        let mut names = BTreeSet::new();
        let mut patterns = Globs::default();
        let text = code.text.replace("\\\n", " ").replace("||", ";");
        for command in text.split(['\n', ';', '&']) {
            if only_handles_files(command) {
                continue;
            }
            let words = command.split(|c: char| !c.is_alphanumeric() && !"._-+".contains(c));
            for word in words {
                let name = match word {
                    "make" if text.contains("RECIPE_DIR") => "Makefile",
                    "cmake" if text.contains("RECIPE_DIR") => "CMakeLists.txt",
                    _ => word,
                };
                names.insert(name.to_owned());
            }
            for modules in captured(&IMPORT, command) {
                names.extend(
                    modules
                        .split(['.', ',', ' '])
                        .map(|module| format!("{module}.py")),
                );
            }
            // Such a path may be a folder, a wildcard or partly a variable.
            for path in captured(&RECIPE_PATH, command).chain(captured(&RELATIVE_PATH, command)) {
                let pattern = EXPANSION.replace_all(path, "*").replace('"', "");
                patterns = patterns.or(Globs::tree(&[pattern]).unwrap_or_default());
            }
        }
        Self { names, patterns }
    }

    /// `path` is relative to the recipe's folder. Its name is enough, since scripts change folders.
    pub fn include(&self, path: &Path) -> bool {
        let file_name = path.file_name().unwrap_or_default();
        self.names.contains(&*file_name.to_string_lossy())
            || self.patterns.matches(&path.to_string_lossy())
    }
}

fn only_handles_files(command: &str) -> bool {
    let mut words = command.split_whitespace();
    let program = words.find(|word| !["do", "then", "else"].contains(word));
    let starts_others = command.contains(['|', '`']) || command.contains("$(");
    !starts_others && program.is_some_and(|program| HANDLE_FILES.contains(&program))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage::code::Dialect;

    #[test]
    fn running_a_file_is_told_from_handling_it() {
        for (script, path, is_called) in [
            ("bash $RECIPE_DIR/a.sh", "a.sh", true),
            ("cd $RECIPE_DIR; cd sub && ./a.sh", "sub/a.sh", true),
            ("cp $RECIPE_DIR/a.sh . && . a.sh", "a.sh", true),
            ("cat $RECIPE_DIR/a.sh | bash", "a.sh", true),
            ("echo $(sh $RECIPE_DIR/a.sh)", "a.sh", true),
            (
                "for f in \"${RECIPE_DIR}\"/sub/*.sh; do . $f; done",
                "sub/a.sh",
                true,
            ),
            (". $RECIPE_DIR/build-${PKG_NAME}.sh", "build-a.sh", true),
            (
                "cd $RECIPE_DIR; for f in sub/*.sh; do . $f; done",
                "sub/a.sh",
                true,
            ),
            ("make -C $RECIPE_DIR", "Makefile", true),
            ("from tools.layout import place", "tools/layout.py", true),
            ("make", "Makefile", false),
            ("bash $RECIPE_DIR/data.sh", "a.sh", false),
            ("# bash a.sh", "a.sh", false),
            (
                "cp \\\n  $RECIPE_DIR/activate.sh $PREFIX/etc",
                "activate.sh",
                false,
            ),
            (
                "for f in x y; do cp $RECIPE_DIR/$f.sh $PREFIX; done",
                "x.sh",
                false,
            ),
        ] {
            let calls = Calls::of(&Code::new(script, Dialect::Shell));
            assert_eq!(calls.include(Path::new(path)), is_called, "{script}");
        }
    }
}
