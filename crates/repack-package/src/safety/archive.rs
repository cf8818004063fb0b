//! The check of a package that is still packed.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use tar::EntryType;

use super::layout::{self, Entry, Kind};
use super::metadata;
use super::names::{MAX_PATH_BYTES, inside, refuse};
use crate::error::Error;
use crate::json::MAX_METADATA_BYTES;
use crate::paths::ListedFile;
use crate::read::{self, Info, MAX_PAYLOAD_BYTES, each_entry};

const MAX_ENTRIES: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 256 << 20;
/// Reading the payload of a smaller package costs little beside opening it.
const SMALL_PACKAGE_BYTES: u64 = 64 << 10;

/// Reads the whole package, and checks its paths and links.
pub fn check(package: &Path) -> Result<Info, Error> {
    walk_checked(package, true, |_, _| Ok(()))
}

/// Like [`check`], but leaves a large payload unread if the metadata lists nothing behind a link.
///
/// Decompressing every package would make indexing several times slower.
pub fn check_for_listing(package: &Path) -> Result<Info, Error> {
    if fs_err::metadata(package)?.len() <= SMALL_PACKAGE_BYTES {
        return check(package);
    }
    let contents = Contents::read(package, false, |_, _| Ok(()))?;
    let listed = contents.info.paths()?;
    if !read::is_tar_bz2(package) && listed.as_deref().is_none_or(passes_through_links) {
        return check(package);
    }
    contents.check(listed)
}

/// Calls `visit` for each entry that is safe by itself, with its normalized path, and then checks them together.
///
/// The metadata has been read by then, so `visit` gets no contents for it.
pub(crate) fn walk_checked(
    package: &Path,
    payload: bool,
    visit: impl FnMut(&str, &mut read::Entry) -> Result<(), Error>,
) -> Result<Info, Error> {
    let contents = Contents::read(package, payload, visit)?;
    let listed = contents.info.paths()?;
    contents.check(listed)
}

fn passes_through_links(listed: &[ListedFile]) -> bool {
    let links = listed.iter().filter(|file| file.is_link());
    let links: HashSet<_> = links.map(|link| Path::new(&link.path)).collect();
    !links.is_empty()
        && listed.iter().any(|file| {
            let mut folders = Path::new(&file.path).ancestors().skip(1);
            folders.any(|folder| links.contains(folder))
        })
}

#[derive(Default)]
struct Contents {
    info: Info,
    /// `info/files`, which installers use if there is no `paths.json`.
    old_listing: Vec<u8>,
    entries: Vec<Entry>,
    /// The latest of `entries` with each path.
    positions: HashMap<String, usize>,
    name_bytes: usize,
    file_bytes: u64,
}

impl Contents {
    fn read(
        package: &Path,
        payload: bool,
        mut visit: impl FnMut(&str, &mut read::Entry) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut contents = Self::default();
        each_entry(package, payload, |name, entry| {
            let path = inside(name)?;
            contents.add(&path, entry)?;
            contents.info.keep(&path, entry)?;
            if path == "info/files" {
                let mut text = entry.take(MAX_METADATA_BYTES - contents.old_listing.len() as u64);
                text.read_to_end(&mut contents.old_listing)?;
            }
            visit(&path, entry)
        })?;
        Ok(contents)
    }

    fn add(&mut self, path: &str, entry: &mut read::Entry) -> Result<(), Error> {
        let target = entry.link_name_bytes().unwrap_or_default();
        let target = String::from_utf8_lossy(&target).into_owned();
        let entry_type = entry.header().entry_type();
        let kind = match entry_type {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::Opened,
            EntryType::Directory => Kind::Opened,
            EntryType::Symlink if target.len() <= MAX_PATH_BYTES => Kind::Link(target),
            EntryType::Symlink => return Err(refuse(path, "links to too long a path")),
            EntryType::Link => self.kind_of_hard_link(path, &target)?,
            _ => return Err(refuse(path, "is neither a file, a folder nor a link")),
        };
        if metadata::is_read_by_installers(path) && !entry_type.is_file() && !entry_type.is_dir() {
            return Err(refuse(path, "is not a plain file"));
        }
        self.name_bytes += path.len();
        if let Kind::Link(target) = &kind {
            self.name_bytes += target.len();
        }
        self.file_bytes = self.file_bytes.saturating_add(entry.size());
        if self.file_bytes > MAX_PAYLOAD_BYTES || self.entries.len() >= MAX_ENTRIES {
            return Err(Error::Invalid(format!(
                "it is over the limit of 256 GiB or {MAX_ENTRIES} files"
            )));
        }
        if self.name_bytes > MAX_NAME_BYTES {
            let cause = "the names of its files are over the limit of 256 MiB";
            return Err(Error::Invalid(cause.into()));
        }
        let path = path.to_owned();
        self.positions.insert(path.clone(), self.entries.len());
        self.entries.push(Entry { path, kind });
        Ok(())
    }

    /// A hard link to a symbolic link is a second symbolic link, with another folder to start from.
    fn kind_of_hard_link(&self, path: &str, original: &str) -> Result<Kind, Error> {
        let original = inside(original).ok();
        match original.and_then(|original| self.positions.get(&original)) {
            Some(position) => Ok(self.entries[*position].kind.clone()),
            None => Err(refuse(path, "is a hard link to a file outside the package")),
        }
    }

    fn check(mut self, listed: Option<Vec<ListedFile>>) -> Result<Info, Error> {
        metadata::check_fields(&self.info)?;
        match listed {
            Some(listed) => self.entries.extend(metadata::entries(&listed)?),
            None => {
                for line in String::from_utf8_lossy(&self.old_listing).lines() {
                    inside(line.trim())?;
                }
            }
        }
        layout::check(&self.entries).map_err(|fault| fault.error)?;
        Ok(self.info)
    }
}
