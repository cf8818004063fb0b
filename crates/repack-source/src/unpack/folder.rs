//! Copying and merging folders.

use std::io;
use std::path::Path;

use tempfile::TempDir;

use super::tree::Inventory;
use crate::digest::Hasher;
use crate::error::Error;

/// An empty folder from which files can be renamed into `destination`.
pub(super) fn staging_folder(destination: &Path) -> io::Result<TempDir> {
    fs_err::create_dir_all(destination)?;
    tempfile::Builder::new()
        .prefix(".unpack-")
        .tempdir_in(destination)
}

/// Moves the contents of `from` into `to`. Later files win, and no link in `to` is followed.
pub(super) fn merge(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        match target.symlink_metadata() {
            Ok(existing) if existing.is_dir() && entry.file_type()?.is_dir() => {
                merge(&entry.path(), &target)?;
                continue;
            }
            Ok(existing) if existing.is_dir() => fs_err::remove_dir_all(&target)?,
            Ok(_) => fs_err::remove_file(&target)?,
            Err(_) => {}
        }
        fs_err::rename(entry.path(), target)?;
    }
    Ok(())
}

/// Copies the files that are `wanted`, except the paths in `skip` and, if `use_gitignore`, what git would ignore.
pub fn copy_folder(
    from: &Path,
    destination: &Path,
    skip: &[&Path],
    use_gitignore: bool,
    wanted: impl Fn(&Path) -> bool,
) -> Result<Inventory, Error> {
    let from = fs_err::canonicalize(from)?;
    let skip: Vec<_> = skip
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let mut walk = ignore::WalkBuilder::new(&from);
    walk.standard_filters(false)
        .git_ignore(use_gitignore)
        .require_git(false)
        .filter_entry(move |entry| !skip.iter().any(|path| path == entry.path()));
    let mut inventory = Inventory::new();
    copy_tree(&walk, &from, destination, |relative, target| {
        if !wanted(relative) {
            return Ok(());
        }
        fs_err::copy(from.join(relative), target)?;
        if !relative.starts_with(".git") {
            let sha256 = Hasher::of_file(target, &[])?.sha256();
            inventory.insert(relative.to_string_lossy().into_owned(), sha256);
        }
        Ok(())
    })?;
    Ok(inventory)
}

/// Remakes the folders and links that `walk` finds. `make_file` gets each file's path under `from`, and its new place.
pub(super) fn copy_tree(
    walk: &ignore::WalkBuilder,
    from: &Path,
    destination: &Path,
    mut make_file: impl FnMut(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let staging = staging_folder(destination)?;
    for entry in walk.build() {
        let entry = entry.map_err(io::Error::other)?;
        let relative = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let target = staging.path().join(relative);
        match entry.file_type() {
            Some(kind) if kind.is_dir() => fs_err::create_dir_all(target)?,
            Some(kind) if kind.is_symlink() => {
                fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, target)?
            }
            Some(kind) if kind.is_file() => make_file(relative, &target)?,
            _ => {}
        }
    }
    merge(staging.path(), destination)
}
