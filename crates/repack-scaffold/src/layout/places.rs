//! Reading a file's purpose from the folders that it lies in.

use std::collections::BTreeSet;

use repack_audit::{Contents, folder_of, name_of};

/// Shared folders whose contents are for a distribution's own tools and readers.
const NOT_DATA: [&str; 5] = ["bug", "doc", "info", "lintian", "man"];

/// The start of `path` up to its first folder with one of the `names`.
pub(super) fn through_folder<'a>(path: &'a str, names: &[&str]) -> Option<&'a str> {
    let mut start = 0;
    for (slash, _) in path.match_indices('/') {
        if names.contains(&&path[start..slash]) {
            return Some(&path[..slash]);
        }
        start = slash + 1;
    }
    None
}

/// Such as `usr/lib/x86_64-linux-gnu`, which a prefix calls `lib`.
pub(super) fn library_root(path: &str) -> Option<&str> {
    let lib = through_folder(path, &["lib", "lib64"])?;
    match path[lib.len() + 1..].split_once('/') {
        Some((triplet, _)) if triplet.contains("-linux-") => {
            Some(&path[..lib.len() + 1 + triplet.len()])
        }
        _ => Some(lib),
    }
}

/// `path` from below `folder` on, which may be the archive's top.
pub(super) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if folder.is_empty() {
        return Some(path);
    }
    path.strip_prefix(folder)?.strip_prefix('/')
}

/// A folder that goes into the prefix whole, because programs find its files by their paths.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct KeptFolder {
    pub from: String,
    pub to: String,
}

impl KeptFolder {
    fn new(from: &str, to: &str) -> Self {
        Self {
            from: from.to_owned(),
            to: to.to_owned(),
        }
    }
}

/// The folders that have `bin`, `include` or `lib` in them, as a prefix does.
pub(super) struct Roots<'a> {
    all: BTreeSet<&'a str>,
    with_programs: BTreeSet<&'a str>,
}

impl<'a> Roots<'a> {
    pub fn of(contents: &'a Contents) -> Self {
        let standard = contents
            .paths
            .iter()
            .filter_map(|path| through_folder(path, &["bin", "include", "lib", "lib64"]));
        let bins = standard.clone().filter(|folder| name_of(folder) == "bin");
        Self {
            all: standard.map(folder_of).collect(),
            with_programs: bins.map(folder_of).collect(),
        }
    }

    /// The kept folder that `path` is in, if any.
    pub fn kept_folder(&self, path: &str) -> Option<KeptFolder> {
        if let Some((start, rest)) = path
            .split_once(".data/")
            .filter(|(start, _)| !start.contains('/'))
        {
            match rest.split_once('/') {
                Some(("headers", _)) => {
                    return Some(KeptFolder::new(&format!("{start}.data/headers"), "include"));
                }
                Some(("scripts", _)) => {
                    return Some(KeptFolder::new(&format!("{start}.data/scripts"), "bin"));
                }
                _ => {}
            }
        }
        if let Some(tool) = self.tool_folder(path) {
            return Some(tool);
        }
        let folder = through_folder(
            path,
            &[
                "bin", "etc", "include", "lib", "lib64", "libexec", "sbin", "share",
            ],
        )?;
        match name_of(folder) {
            "lib" | "lib64" => None,
            "sbin" => Some(KeptFolder::new(folder, "bin")),
            "share" => {
                let topic = below(path, folder)?.split('/').next()?;
                let is_data =
                    !NOT_DATA.contains(&topic) && path.len() > folder.len() + 1 + topic.len();
                is_data.then(|| {
                    KeptFolder::new(&format!("{folder}/{topic}"), &format!("share/{topic}"))
                })
            }
            name => Some(KeptFolder::new(folder, name)),
        }
    }

    /// A prefix within the prefix, such as the `nvvm` that nvcc looks for beside its `bin`.
    fn tool_folder(&self, path: &str) -> Option<KeptFolder> {
        let is_system = |root: &str| ["usr", "usr/local", "opt"].contains(&root);
        let mut inner = self
            .with_programs
            .iter()
            .filter(|root| !root.is_empty() && !is_system(root) && below(path, root).is_some());
        let root =
            inner.find(|root| self.all.contains(folder_of(root)) && !is_system(folder_of(root)))?;
        Some(KeptFolder::new(root, name_of(root)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_programs_look_into_is_kept() {
        let cases = [
            (
                "nvidia/cu13/bin/crt/link.stub",
                Some(("nvidia/cu13/bin", "bin")),
            ),
            (
                "nvidia/cu13/nvvm/bin/cicc",
                Some(("nvidia/cu13/nvvm", "nvvm")),
            ),
            (
                "nvidia/cu13/nvvm/libdevice/a.bc",
                Some(("nvidia/cu13/nvvm", "nvvm")),
            ),
            (
                "a-1.data/headers/a.h",
                Some(("a-1.data/headers", "include")),
            ),
            ("a-1.data/scripts/a", Some(("a-1.data/scripts", "bin"))),
            ("a-1.data/data/bin/a", Some(("a-1.data/data/bin", "bin"))),
            ("etc/a/a.conf", Some(("etc", "etc"))),
            ("usr/sbin/a", Some(("usr/sbin", "bin"))),
            ("usr/share/a/table", Some(("usr/share/a", "share/a"))),
            ("usr/share/doc/a/README", None),
            ("usr/lib/x86_64-linux-gnu/a/bin/b", None),
            ("README", None),
        ];
        let contents = Contents {
            paths: cases.iter().map(|(path, _)| path.to_string()).collect(),
            ..Contents::default()
        };
        for (path, expected) in cases {
            let expected = expected.map(|(from, to)| KeptFolder::new(from, to));
            assert_eq!(Roots::of(&contents).kept_folder(path), expected, "{path}");
        }
        assert_eq!(
            library_root("usr/lib/x86_64-linux-gnu/ucx/a.so"),
            Some("usr/lib/x86_64-linux-gnu")
        );
    }
}
