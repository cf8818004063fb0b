//! Scripts and their languages, as both recipe formats find them.

use std::path::Path;
use std::sync::LazyLock;

use rattler_conda_types::Subdir;
use regex::Regex;

use crate::plan::{Language, Script};
use crate::problem::{Problem, Result};
use crate::text::TextFile;

static BATCH_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("%[A-Z_]{2,}%").expect("a valid pattern"));

/// Paths that exist only once the build runs. They render as shell variables.
pub(crate) const SCRIPT_VARIABLES: [&str; 18] = [
    "PREFIX",
    "BUILD_PREFIX",
    "SRC_DIR",
    "RECIPE_DIR",
    "PYTHON",
    "PERL",
    "LUA",
    "R",
    "SCRIPTS",
    "SP_DIR",
    "STDLIB_DIR",
    "CPU_COUNT",
    "PY_VER",
    "CONDA_PY",
    "LIBRARY_PREFIX",
    "LIBRARY_BIN",
    "LIBRARY_INC",
    "LIBRARY_LIB",
];

pub(crate) fn read_script(path: &Path) -> Result<Script> {
    let Some(language) = Language::of_file(path) else {
        return Err(
            Problem::new(path, "its suffix does not say what runs this script")
                .remedy("name an interpreter, or call it from a .sh script"),
        );
    };
    read_script_as(path, language)
}

pub(crate) fn read_script_as(path: &Path, language: Language) -> Result<Script> {
    Ok(Script {
        file: Some(path.to_owned()),
        ..Script::new(language, TextFile::read(path)?.text)
    })
}

impl Script {
    /// Inline commands are bash, unless they are for Windows and expand `%VARIABLES%`.
    pub(crate) fn inline(text: String, target: Subdir) -> Self {
        let language = if target.is_windows() && BATCH_VARIABLE.is_match(&text) {
            Language::Batch
        } else {
            Language::Bash
        };
        Self::new(language, text)
    }

    /// The first of `batch` (for Windows only) and `build.sh` that the recipe's folder has.
    pub(crate) fn beside_recipe(
        folder: &Path,
        batch: &str,
        target: Subdir,
    ) -> Result<Option<Self>> {
        let names = if target.is_windows() {
            vec![batch, "build.sh"]
        } else {
            vec!["build.sh"]
        };
        for name in names {
            let path = folder.join(name);
            if path.is_file() {
                return read_script(&path).map(Some);
            }
        }
        Ok(None)
    }
}
