//! The files beside a recipe, which its scripts and templates may draw on.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use crate::text::TextFile;

/// A recipe may lie at the top of a large tree of sources, and links may form loops.
const MAX_ENTRIES: usize = 20_000;

/// Is listed only when asked, since few recipes need that.
pub(crate) struct RecipeFolder<'a> {
    root: &'a Path,
    files: OnceCell<Vec<PathBuf>>,
}

impl<'a> RecipeFolder<'a> {
    pub fn of(recipe: &'a TextFile) -> Self {
        let folder = recipe.folder();
        let root = if folder.as_os_str().is_empty() {
            Path::new(".")
        } else {
            folder
        };
        Self {
            root,
            files: OnceCell::new(),
        }
    }

    /// Relative paths. Shallow ones come first, so that the limit cuts off only the deepest.
    pub fn files(&self) -> &[PathBuf] {
        self.files.get_or_init(|| {
            let mut files = Vec::new();
            let mut folders = VecDeque::from([PathBuf::new()]);
            let mut seen = 0;
            while let Some(folder) = folders.pop_front() {
                let entries = std::fs::read_dir(self.root.join(&folder)).into_iter();
                for entry in entries.flatten().flatten().take(MAX_ENTRIES - seen) {
                    seen += 1;
                    let path = folder.join(entry.file_name());
                    if entry.path().is_file() {
                        files.push(path);
                    } else if entry.path().is_dir() && entry.file_name() != ".git" {
                        folders.push_back(path);
                    }
                }
            }
            files
        })
    }

    /// The names of the entries that lie directly in it.
    pub fn top_level(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.root).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().into()).collect()
    }

    /// `None` for a file that is too large or no text, and so no script.
    pub fn read(&self, path: &Path) -> Option<String> {
        let file = TextFile::read(&self.root.join(path)).ok()?;
        Some(file.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_file_name_lies_in_the_current_folder() {
        let recipe = TextFile::new(Path::new("meta.yaml"), "");
        // Cargo runs a test in its crate's folder.
        let names = RecipeFolder::of(&recipe).top_level();
        assert!(names.contains(&PathBuf::from("Cargo.toml")));
    }
}
