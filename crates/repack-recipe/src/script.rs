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

pub(crate) fn read_script(path: &Path) -> Result<Script> {
    let language = match path.extension().and_then(|extension| extension.to_str()) {
        Some("sh" | "bash") | None => Language::Bash,
        Some("py") => Language::Python,
        Some("bat" | "cmd") => Language::Batch,
        Some(_) => {
            return Err(Problem::new(path, "repack cannot run this kind of script")
                .remedy("call it from a .sh or .py script"));
        }
    };
    Ok(Script {
        language,
        text: TextFile::read(path)?.text,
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
        Self { language, text }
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
