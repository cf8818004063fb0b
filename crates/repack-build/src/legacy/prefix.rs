//! Listing and moving the files of a prefix.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use repack_audit::relative_path;

/// The files and links under `root`, as relative paths.
pub(crate) fn list(root: &Path) -> io::Result<BTreeSet<String>> {
    let mut paths = BTreeSet::new();
    for entry in walkdir::WalkDir::new(root).min_depth(1) {
        let entry = entry?;
        if entry.file_type().is_file() || entry.file_type().is_symlink() {
            let path = entry
                .path()
                .strip_prefix(root)
                .ok()
                .and_then(Path::to_str)
                .filter(|path| !path.contains('\n'));
            paths.insert(
                path.ok_or_else(|| {
                    io::Error::other(format!(
                        "{:?} has a name that a package cannot hold; rename it",
                        entry.path()
                    ))
                })?
                .to_owned(),
            );
        }
    }
    Ok(paths)
}

/// conda-build never packages these.
pub(crate) fn is_omitted(path: &str) -> bool {
    path.starts_with("conda-meta/")
        || path.ends_with(".la")
        || ["CACHEDIR.TAG", "share/info/dir"].contains(&path)
        || path
            .split('/')
            .any(|part| [".git", ".DS_Store"].contains(&part))
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Makes room for a new file at `path`. An old one is unlinked, since its inode may be the cache's.
pub(crate) fn vacate(root: &Path, path: &str) -> io::Result<PathBuf> {
    let place = root.join(path);
    let folder = place.parent().unwrap_or(root);
    let real = folder
        .ancestors()
        .find_map(|existing| existing.canonicalize().ok());
    if root.exists() && real.is_none_or(|real| !real.starts_with(root)) {
        return Err(io::Error::other(format!(
            "{path} leaves the prefix through a link"
        )));
    }
    fs_err::create_dir_all(folder)?;
    if place.symlink_metadata().is_ok() {
        fs_err::remove_file(&place)?;
    }
    Ok(place)
}

/// Gives `path` under `root` the contents of `from`: a hard link, or a copy if a script may write to it.
pub(crate) fn bring(from: &Path, root: &Path, path: &str, private: bool) -> io::Result<()> {
    let to = vacate(root, path)?;
    match from.read_link() {
        Ok(target) => fs_err::os::unix::fs::symlink(target, to),
        Err(_) if private => fs_err::copy(from, to).map(drop),
        Err(_) => fs_err::hard_link(from, to),
    }
}

/// Makes `link` point at `target`; both are relative to the prefix.
pub(crate) fn link(prefix: &Path, link: &str, target: &str) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(
        relative_path(folder_of(link), target),
        vacate(prefix, link)?,
    )
}

/// A link to an absolute path in the prefix would dangle in any other prefix.
pub(crate) fn make_links_relative(prefix: &Path, paths: &[String]) -> io::Result<()> {
    for (path, target) in paths
        .iter()
        .filter_map(|path| Some((path, prefix.join(path).read_link().ok()?)))
    {
        if let Ok(inside) = target.strip_prefix(prefix) {
            link(prefix, path, &inside.to_string_lossy())?;
        } else if prefix
            .parent()
            .is_some_and(|scratch| target.starts_with(scratch))
        {
            return Err(io::Error::other(format!(
                "{path} is a link into the work folder, which users will not have\n  help: copy its target into the prefix"
            )));
        }
    }
    Ok(())
}
