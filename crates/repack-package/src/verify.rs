//! Checking a package's payload against its own list of files.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::package::{PathType, PathsEntry, PathsJson};
use rattler_digest::Sha256;

use crate::digests::{Hashed, digest_of};
use crate::error::Error;
use crate::read::Info;
use crate::safety::walk_checked;

enum Found {
    File(Hashed),
    Link,
}

/// Decompresses the whole package, checks its paths and links, and compares each file with `info/paths.json`.
pub fn verify(package: &Path) -> Result<Info, Error> {
    let mut found = BTreeMap::new();
    let info = walk_checked(package, true, |name, entry| {
        if name.starts_with("info/") {
            return Ok(());
        }
        let kind = entry.header().entry_type();
        if kind.is_file() {
            found.insert(name.to_owned(), Found::File(digest_of::<Sha256>(entry)?));
        } else if !kind.is_dir() {
            found.insert(name.to_owned(), Found::Link);
        }
        Ok(())
    })?;
    // The oldest packages list no hashes.
    if let Some(listing) = info.json::<PathsJson>("paths.json")? {
        compare(&listing, found).map_err(Error::Invalid)?;
    }
    Ok(info)
}

fn compare(listing: &PathsJson, mut found: BTreeMap<String, Found>) -> Result<(), String> {
    for listed in listing
        .paths
        .iter()
        .filter(|listed| listed.path_type != PathType::Directory)
    {
        let path = listed.relative_path.to_string_lossy();
        match found.remove(&*path) {
            None if !path.starts_with("info/") => {
                return Err(format!("it lists {path}, but does not contain it"));
            }
            Some(Found::File(actual)) if !describes(listed, &actual) => {
                return Err(format!("{path} differs from its entry in info/paths.json"));
            }
            _ => {}
        }
    }
    match found.keys().next() {
        Some(path) => Err(format!("it contains {path}, but does not list it")),
        None => Ok(()),
    }
}

fn describes(listed: &PathsEntry, actual: &Hashed) -> bool {
    listed
        .sha256
        .is_none_or(|sha256| hex::encode(sha256) == actual.hex)
        && listed.size_in_bytes.is_none_or(|size| size == actual.size)
}
