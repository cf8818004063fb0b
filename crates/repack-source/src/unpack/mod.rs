//! Putting a fetched file into the work folder. Its name decides the format, never its transport.

mod compression;
mod formats;
mod kept;
mod tree;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use crate::{Error, Fetched, Progress};
pub use kept::{Lease, place_file_through};
use tree::Tree;

/// The sha256 of each regular file that a source brought, by its path under the source's folder.
pub type Inventory = BTreeMap<String, String>;

/// How a fetched file lands in the work folder.
#[derive(Debug, Clone, Copy)]
pub struct Placement<'a> {
    /// The folder; it may already hold other sources' files.
    pub destination: &'a Path,
    /// The name that the file goes by.
    pub name: &'a str,
    /// Whether an archive is unpacked. Other files are always copied.
    pub unpack: bool,
    /// Whether an archive's only top-level folder is dissolved.
    pub hoist: bool,
}

/// Unpacks or copies `file`. Progress counts the archive's bytes.
pub fn place_file(
    file: &Fetched,
    placement: Placement,
    progress: Progress,
) -> Result<Inventory, Error> {
    let Placement {
        destination, name, ..
    } = placement;
    let refused = |cause: String| Error::Archive {
        name: name.to_owned(),
        cause,
    };
    fs_err::create_dir_all(destination)?;
    let staging = tempfile::Builder::new()
        .prefix(".unpack-")
        .tempdir_in(destination)?;
    let Some(format) = formats::by_name(name)
        .map_err(refused)?
        .filter(|_| placement.unpack)
    else {
        let target = staging.path().join(name);
        fs_err::create_dir_all(target.parent().unwrap_or(destination))?;
        fs_err::copy(&file.path, target)?;
        merge(staging.path(), destination)?;
        return Ok([(name.to_owned(), file.sha256.clone())].into());
    };
    let tree = Tree::new(staging.path(), fs_err::metadata(&file.path)?.len());
    format
        .unpack(&file.path, &tree, progress)
        .map_err(|error| refused(error.to_string()))?;
    let mut inventory = tree.finish().map_err(|error| refused(error.to_string()))?;

    let mut root = staging.path().to_owned();
    let top: Vec<_> = fs_err::read_dir(&root)?.collect::<Result<_, _>>()?;
    if let [only] = &top[..]
        && placement.hoist
        && only.file_type()?.is_dir()
    {
        root = only.path();
        inventory = inventory
            .into_iter()
            .filter_map(|(path, sha256)| Some((path.split_once('/')?.1.to_owned(), sha256)))
            .collect();
    }
    merge(&root, destination)?;
    Ok(inventory)
}

/// Moves the contents of `from` into `to`. Later files win, and no link in `to` is followed.
fn merge(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        match (
            entry.file_type()?.is_dir(),
            target.symlink_metadata().map(|existing| existing.is_dir()),
        ) {
            (true, Ok(true)) => merge(&entry.path(), &target)?,
            (_, existing) => {
                match existing {
                    Ok(true) => fs_err::remove_dir_all(&target)?,
                    Ok(false) => fs_err::remove_file(&target)?,
                    Err(_) => {}
                }
                fs_err::rename(entry.path(), target)?;
            }
        }
    }
    Ok(())
}

/// Copies a folder, except the paths in `skip` and, if `use_gitignore`, what git would ignore.
pub fn copy_folder(
    from: &Path,
    destination: &Path,
    skip: &[&Path],
    use_gitignore: bool,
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
    copy_tree(&walk, &from, destination, |from, to, relative| {
        fs_err::copy(from, to)?;
        if !relative.starts_with(".git") {
            inventory.insert(
                relative.to_string_lossy().into_owned(),
                crate::digest::Hasher::of_file(to, &[])?.verify("")?,
            );
        }
        Ok(())
    })?;
    Ok(inventory)
}

/// Remakes the folders and links that `walk` finds. `file` gets each file, its new place and its relative path.
fn copy_tree(
    walk: &ignore::WalkBuilder,
    from: &Path,
    destination: &Path,
    mut file: impl FnMut(&Path, &Path, &Path) -> Result<(), Error>,
) -> Result<(), Error> {
    fs_err::create_dir_all(destination)?;
    let staging = tempfile::Builder::new()
        .prefix(".unpack-")
        .tempdir_in(destination)?;
    for entry in walk.build() {
        let entry = entry.map_err(io::Error::other)?;
        let relative = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let target = staging.path().join(relative);
        match entry.file_type() {
            Some(kind) if kind.is_dir() => fs_err::create_dir_all(target)?,
            Some(kind) if kind.is_symlink() => {
                fs_err::os::unix::fs::symlink(fs_err::read_link(entry.path())?, target)?
            }
            Some(kind) if kind.is_file() => file(entry.path(), &target, relative)?,
            _ => {}
        }
    }
    Ok(merge(staging.path(), destination)?)
}
