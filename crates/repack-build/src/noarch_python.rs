//! The layout of a package that installers fit to any Python.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use repack_recipe::Output;

use crate::files;
use crate::manifest::Manifest;

/// The name in the package of the file that is installed at `path`.
pub(crate) fn packaged_path(output: &Output, path: &str) -> String {
    if output.python.is_version_independent {
        independent_path(path)
    } else {
        path.to_owned()
    }
}

fn independent_path(path: &str) -> String {
    if let Some((_, module)) = path.split_once("/site-packages/") {
        return format!("site-packages/{module}");
    }
    match path.strip_prefix("bin/").or(path.strip_prefix("Scripts/")) {
        // Link scripts are looked for before anything is moved.
        Some(program) if !program.starts_with('.') => format!("python-scripts/{program}"),
        _ => path.to_owned(),
    }
}

/// Moves the files under `root` to their names in the package.
pub(crate) fn rearrange(output: &Output, root: &Path, manifest: Manifest) -> io::Result<Manifest> {
    let mut entries = BTreeMap::new();
    for (path, entry) in manifest.entries {
        let packaged = packaged_path(output, &path);
        if entries.contains_key(&packaged) {
            return Err(io::Error::other(format!(
                "{path} and another file would both be packaged as {packaged}"
            )));
        }
        if packaged != path {
            fs_err::rename(root.join(&path), files::vacate(root, &packaged)?)?;
        }
        entries.insert(packaged, entry);
    }
    Ok(Manifest { entries })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_and_programs_lose_their_pythons_folders() {
        for (installed, packaged) in [
            (
                "lib/python3.12/site-packages/a/b.py",
                "site-packages/a/b.py",
            ),
            (
                "Lib/site-packages/a/site-packages/b",
                "site-packages/a/site-packages/b",
            ),
            ("bin/tool", "python-scripts/tool"),
            ("bin/.a-post-link.sh", "bin/.a-post-link.sh"),
            ("share/my-site-packages/a", "share/my-site-packages/a"),
        ] {
            assert_eq!(independent_path(installed), packaged);
        }
    }
}
