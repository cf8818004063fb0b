//! What the user asks for. pip reads it, so this only stops what pip would misread.

use std::path::{Path, PathBuf};

use repack_http::redact;

use crate::error::{Result, refused};

/// No project's name ends in one of these. `ruamel.yaml` does in YAML's.
const ONLY_OF_FILES: [&str; 3] = ["txt", "toml", "lock"];
const OF_PROJECT_FILES: [&str; 6] = ["py", "cfg", "toml", "lock", "yml", "yaml"];
const OF_DISTRIBUTIONS: [&str; 3] = ["whl", "gz", "zip"];

#[derive(Debug)]
pub struct Requirements {
    pub(crate) arguments: Vec<String>,
    pub(crate) files: Vec<PathBuf>,
}

impl Requirements {
    pub fn new(arguments: &[String], files: &[PathBuf]) -> Result<Self> {
        let given_as_files = arguments
            .iter()
            .map(Path::new)
            .filter(|argument| is_file_name(argument));
        let mut all_files = given_as_files
            .clone()
            .chain(files.iter().map(PathBuf::as_path));
        if let Some(file) = all_files.find(|file| has_suffix(file, &OF_PROJECT_FILES)) {
            return Err(refused(
                format!("{} is not a requirements file", file.display()),
                "list the requirements in a text file, or give a lock file that is called pylock.toml or pylock.NAME.toml, alone",
            ));
        }
        if let Some(file) = given_as_files.into_iter().next() {
            return Err(refused(
                format!("{} is a file, not a requirement", file.display()),
                "give it with -r",
            ));
        }
        Ok(Self {
            arguments: arguments
                .iter()
                .map(|text| text.trim().to_owned())
                .collect(),
            files: files.to_vec(),
        })
    }

    /// The arguments and the files' names, without credentials.
    pub(crate) fn asked(&self) -> Vec<String> {
        let files = self
            .files
            .iter()
            .map(|path| format!("-r {}", path.display()));
        let all = self.arguments.iter().cloned().chain(files);
        all.map(|text| redact(&text)).collect()
    }
}

/// pip would look for a project of that name, which anyone can register.
fn is_file_name(argument: &Path) -> bool {
    let is_text_file = argument.is_file()
        && argument.extension().is_some()
        && !has_suffix(argument, &OF_DISTRIBUTIONS);
    is_text_file || has_suffix(argument, &ONLY_OF_FILES)
}

fn has_suffix(path: &Path, suffixes: &[&str]) -> bool {
    let own = path.extension().unwrap_or_default();
    suffixes.iter().any(|suffix| own == *suffix)
}
