//! The files of a package, and path arithmetic that never looks at this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rayon::prelude::*;

use crate::Binary;

const MAX_LINK_HOPS: usize = 40;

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
}

impl Contents {
    /// Reads the facts of the files under `prefix` that are `wanted`.
    pub fn read_all(prefix: &Path, wanted: impl Fn(&str) -> bool) -> io::Result<Self> {
        let entries = walkdir::WalkDir::new(prefix)
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        let files = entries
            .iter()
            .filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
        let paths = files
            .filter_map(|entry| entry.path().strip_prefix(prefix).ok()?.to_str())
            .filter(|path| wanted(path));
        Self::read(prefix, &Vec::from_iter(paths.map(str::to_owned)))
    }

    /// Reads the facts of `paths` under `prefix`.
    pub fn read(prefix: &Path, paths: &[String]) -> io::Result<Self> {
        let mut contents = Self {
            paths: paths.iter().cloned().collect(),
            ..Self::default()
        };
        for path in paths {
            if let Ok(target) = std::fs::read_link(prefix.join(path)) {
                contents
                    .links
                    .insert(path.clone(), target.to_string_lossy().into_owned());
            }
        }
        let files = paths
            .par_iter()
            .filter(|path| !contents.links.contains_key(*path));
        for (path, outcome) in files
            .map(|path| (path.clone(), Binary::read(&prefix.join(path))))
            .collect::<Vec<_>>()
        {
            match outcome {
                Ok(binary) => contents
                    .binaries
                    .extend(binary.map(|binary| (path, binary))),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    drop(contents.unreadable.insert(path, error.to_string()))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(contents)
    }

    /// `path` with `..` and the package's own links resolved; `None` if it leaves the prefix or loops.
    pub(crate) fn resolve(&self, path: &str) -> Option<String> {
        let mut waiting: Vec<&str> = path.rsplit('/').collect();
        let (mut resolved, mut hops) = (Vec::new(), 0);
        while let Some(name) = waiting.pop() {
            match name {
                "" | "." => continue,
                ".." => drop(resolved.pop()?),
                _ => resolved.push(name),
            }
            if let Some(target) = self.links.get(&resolved.join("/")) {
                hops += 1;
                if target.starts_with('/') || hops > MAX_LINK_HOPS {
                    return None;
                }
                resolved.pop();
                waiting.extend(target.rsplit('/'));
            }
        }
        Some(resolved.join("/"))
    }
}

/// What comes before the last slash; empty for a file at the top.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// What comes after the last slash.
pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A search-path entry as a path under the prefix, if it starts with `$ORIGIN`.
pub(crate) fn expand_origin(entry: &str, origin: &str) -> Option<String> {
    let rest = entry
        .strip_prefix("$ORIGIN")
        .or(entry.strip_prefix("${ORIGIN}"))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| format!("{origin}{rest}"))
}

/// The way from `folder` to `target`, both relative to one root.
pub fn relative_path(folder: &str, target: &str) -> String {
    let [from, to] = [folder, target].map(|path| {
        path.split('/')
            .filter(|name| !matches!(*name, "" | "."))
            .collect::<Vec<_>>()
    });
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let steps: Vec<_> = std::iter::repeat_n("..", from.len() - shared)
        .chain(to[shared..].iter().copied())
        .collect();
    if steps.is_empty() {
        ".".into()
    } else {
        steps.join("/")
    }
}
