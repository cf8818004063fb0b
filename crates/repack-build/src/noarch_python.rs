//! The layout of a package that installers fit to any Python.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use repack_audit::{Finding, Lint, name_of};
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

/// Installers keep a link's target as it is, so one that names a Python's own folder dangles beside any other.
///
/// As in conda-build, a program that links to a script becomes a copy of it. The other such links are reported.
pub(crate) fn settle_links(root: &Path, paths: &[String]) -> io::Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for path in paths {
        let link = root.join(path);
        let Ok(target) = link.read_link() else {
            continue;
        };
        let target = target.to_string_lossy();
        let names_one_python = target
            .split_once("/site-packages")
            .is_some_and(|(folder, _)| name_of(folder).starts_with("python"));
        if !names_one_python || target.starts_with('/') {
            continue;
        }
        if path.starts_with("bin/")
            && let Ok(script) = link.canonicalize()
            && paths.iter().any(|own| root.join(own) == script)
            && fs_err::read_to_string(&script).is_ok()
        {
            fs_err::copy(&script, files::vacate(root, path)?)?;
        } else {
            let message = format!(
                "points at {target}, which moves with the version of Python; make it a copy or an entry point"
            );
            findings.push(Lint::DanglingLink.at(path, message));
        }
    }
    Ok(findings)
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
    fn a_link_into_one_pythons_folder_becomes_a_copy_or_is_reported() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let script = "lib/python3.12/site-packages/a/main.py";
        let binary = "lib/python3.12/site-packages/a/native";
        let alias = "lib/python3.12/site-packages/a/alias.py";
        files::write_program(&root, script, "print()").unwrap();
        files::write_program(&root, binary, b"\x7fELF\xff").unwrap();
        let mut paths = vec![script.to_owned(), binary.to_owned()];
        for (link, target) in [
            ("bin/script", script),
            ("bin/native", binary),
            ("bin/again", "bin/script"),
            ("share/a", "lib/python3.12/site-packages/a"),
            (alias, script),
        ] {
            files::link(&root, link, target).unwrap();
            paths.push(link.to_owned());
        }
        let findings = settle_links(&root, &paths).unwrap();
        let reported: Vec<_> = findings.iter().map(|found| found.path.as_str()).collect();
        assert_eq!(reported, ["bin/native", "share/a"]);
        let copy = root.join("bin/script");
        assert!(!copy.is_symlink());
        assert_eq!(fs_err::read_to_string(copy).unwrap(), "print()");
        assert!(root.join(alias).is_symlink());
    }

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
