//! Unpacking or copying one file into a folder.

use std::io;
use std::path::Path;

use super::folder::{merge, staging_folder};
use super::formats::{self, Archive};
use super::tree::{Files, Inventory, Tree, inventory_of};
use crate::error::Error;
use crate::fetched::{Fetched, Progress};

/// How a fetched file lands in the work folder.
#[derive(Debug, Clone, Copy)]
pub struct Placement<'a> {
    /// It may already hold other sources' files.
    pub destination: &'a Path,
    /// The name that the file goes by.
    pub name: &'a str,
    /// Whether an archive is unpacked. Other files are always copied.
    pub unpack: bool,
    /// Whether an archive's only top-level folder is dissolved.
    pub hoist: bool,
    /// How many threads may decode it.
    pub threads: usize,
}

impl Placement<'_> {
    pub(super) fn is_unpacked(&self) -> bool {
        self.unpack && formats::is_archive(self.name)
    }
}

/// Unpacks or copies `file`. Progress counts the archive's bytes.
pub fn place_file(
    file: &Fetched,
    placement: Placement,
    progress: Progress,
) -> Result<Inventory, Error> {
    if placement.is_unpacked() {
        return Ok(inventory_of(unpack(file, placement, progress)?));
    }
    let staging = staging_folder(placement.destination)?;
    let target = staging.path().join(placement.name);
    fs_err::create_dir_all(target.parent().unwrap_or(staging.path()))?;
    fs_err::copy(&file.path, target)?;
    merge(staging.path(), placement.destination)?;
    Ok(Inventory::from([(
        placement.name.to_owned(),
        file.sha256.clone(),
    )]))
}

pub(super) fn unpack(
    file: &Fetched,
    placement: Placement,
    progress: Progress,
) -> Result<Files, Error> {
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::StorageFull => Error::Io(error),
        _ => Error::Archive {
            name: placement.name.to_owned(),
            cause: error.to_string(),
        },
    };
    let archive = Archive {
        path: &file.path,
        size: fs_err::metadata(&file.path)?.len(),
        threads: placement.threads,
        progress,
    };
    let staging = staging_folder(placement.destination)?;
    let tree = Tree::new(staging.path(), archive.size);
    formats::unpack(&archive, &tree).map_err(explain)?;
    let files = tree.finish().map_err(explain)?;

    let top_level: Vec<_> = fs_err::read_dir(staging.path())?.collect::<Result<_, _>>()?;
    if let [only] = &top_level[..]
        && placement.hoist
        && only.file_type()?.is_dir()
    {
        merge(&only.path(), placement.destination)?;
        let hoisted = files.into_iter().filter_map(|(path, digests)| {
            let (_, below) = path.split_once('/')?;
            Some((below.to_owned(), digests))
        });
        return Ok(hoisted.collect());
    }
    merge(staging.path(), placement.destination)?;
    Ok(files)
}
