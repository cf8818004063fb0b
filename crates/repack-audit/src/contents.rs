//! The files of a package, with the facts of its binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rayon::prelude::*;

use crate::facts::Binary;
use crate::paths::{folder_of, is_only_for_linking, resolve};

/// What a package holds. Paths are relative to the prefix.
#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// Files and links.
    pub paths: BTreeSet<String>,
    /// The target of each link, as written.
    pub links: BTreeMap<String, String>,
    /// The ELF and PE files.
    pub binaries: BTreeMap<String, Binary>,
    /// Files that start like binaries and cannot be read, with the cause.
    pub unreadable: BTreeMap<String, String>,
    /// For each file in which installers replace the build prefix, that prefix.
    pub placeholders: BTreeMap<String, String>,
}

impl Contents {
    /// For each library, one link to it from each other folder: each gives it another `$ORIGIN`.
    ///
    /// Programs have none, since the kernel resolves their links before the loader sees the path.
    pub fn links_from_other_folders(&self) -> BTreeMap<String, Vec<&str>> {
        let mut links_to: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for link in self.links.keys() {
            let Some(target) = resolve(link, &self.links) else {
                continue;
            };
            let binary = self.binaries.get(&target);
            let is_library = binary.is_some_and(|binary| binary.is_library);
            let folder = folder_of(link);
            if !is_library || folder == folder_of(&target) || is_only_for_linking(link) {
                continue;
            }
            let links = links_to.entry(target).or_default();
            // The later of two names is the longer, such as the SONAME beside the linker's `.so`.
            links.retain(|other| folder_of(other) != folder);
            links.push(link);
        }
        links_to
    }

    /// The place in the prefix that `absolute`, as the file at `path` has it, names once it is installed.
    pub(crate) fn under_placeholder<'a>(&self, path: &str, absolute: &'a str) -> Option<&'a str> {
        let placeholder = self.placeholders.get(path)?;
        absolute.strip_prefix(placeholder)?.strip_prefix('/')
    }

    /// The same files at other paths.
    pub fn renamed(&self, rename: impl Fn(&str) -> String) -> Self {
        fn keys<T: Clone>(
            map: &BTreeMap<String, T>,
            rename: impl Fn(&str) -> String,
        ) -> BTreeMap<String, T> {
            map.iter()
                .map(|(path, value)| (rename(path), value.clone()))
                .collect()
        }
        Self {
            paths: self.paths.iter().map(|path| rename(path)).collect(),
            links: keys(&self.links, &rename),
            binaries: keys(&self.binaries, &rename),
            unreadable: keys(&self.unreadable, &rename),
            placeholders: keys(&self.placeholders, &rename),
        }
    }

    /// Reads the facts of the files under `prefix` that are `wanted`.
    pub fn read_all(prefix: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let mut paths = Vec::new();
        for entry in walkdir::WalkDir::new(prefix) {
            let entry = entry?;
            if !entry.file_type().is_file() && !entry.file_type().is_symlink() {
                continue;
            }
            let relative = entry
                .path()
                .strip_prefix(prefix)
                .ok()
                .and_then(Path::to_str);
            if let Some(path) = relative.filter(|path| wanted(path)) {
                paths.push(path.to_owned());
            }
        }
        Self::read(prefix, &paths)
    }

    /// Reads the facts of `paths` under `prefix`.
    pub fn read(prefix: &Path, paths: &[String]) -> io::Result<Self> {
        let mut contents = Self::default();
        let mut files = Vec::new();
        for path in paths {
            contents.paths.insert(path.clone());
            if let Ok(target) = std::fs::read_link(prefix.join(path)) {
                let target = target.to_string_lossy().into_owned();
                contents.links.insert(path.clone(), target);
            } else {
                files.push(path);
            }
        }
        let outcomes: Vec<_> = files
            .par_iter()
            .map(|path| (*path, Binary::read(&prefix.join(path))))
            .collect();
        for (path, outcome) in outcomes {
            match outcome {
                Ok(None) => {}
                Ok(Some(binary)) => {
                    contents.binaries.insert(path.clone(), binary);
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    contents.unreadable.insert(path.clone(), error.to_string());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(contents)
    }
}
