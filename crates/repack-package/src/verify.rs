//! Checking a package's payload against its own list of files.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::package::PathType;
use repack_digest::{Algorithm, Hashed};
use tar::EntryType;

use crate::error::Error;
use crate::paths::ListedFile;
use crate::read::Info;
use crate::safety::{inside, walk_checked};

#[derive(Clone)]
enum Found {
    File(Hashed),
    Link,
}

/// Decompresses the whole package, checks its paths and links, and compares each file with `info/paths.json`.
pub fn verify(package: &Path) -> Result<Info, Error> {
    let mut found: BTreeMap<String, Found> = BTreeMap::new();
    let info = walk_checked(package, true, |name, entry| {
        if name.starts_with("info/") {
            return Ok(());
        }
        let kind = entry.header().entry_type();
        let contents = match kind {
            EntryType::Directory => return Ok(()),
            EntryType::Symlink => Found::Link,
            // A hard link has the contents of an earlier entry.
            EntryType::Link => {
                let original = entry.link_name_bytes().unwrap_or_default();
                let original = inside(&String::from_utf8_lossy(&original))?;
                found.get(&original).cloned().unwrap_or(Found::Link)
            }
            _ => Found::File(Algorithm::Sha256.of_stream(entry)?),
        };
        found.insert(name.to_owned(), contents);
        Ok(())
    })?;
    // The oldest packages list no hashes.
    if let Some(listing) = info.paths()? {
        compare(&listing, found).map_err(Error::Invalid)?;
    }
    Ok(info)
}

fn compare(listing: &[ListedFile], mut found: BTreeMap<String, Found>) -> Result<(), String> {
    for listed in listing
        .iter()
        .filter(|listed| listed.path_type != Some(PathType::Directory))
    {
        let path = &listed.path;
        match found.remove(path) {
            None if !path.starts_with("info/") => {
                return Err(format!("it lists {path}, but does not contain it"));
            }
            Some(actual) if !describes(listed, &actual) => {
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

fn describes(listed: &ListedFile, actual: &Found) -> bool {
    match actual {
        Found::File(file) => {
            let has_hash = listed
                .sha256
                .as_ref()
                .is_none_or(|sha256| sha256.eq_ignore_ascii_case(&file.hex));
            has_hash && listed.size_in_bytes.is_none_or(|size| size == file.size)
        }
        // A link cannot stand in for a file that is listed with a hash.
        Found::Link => listed.is_link() || listed.sha256.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::payload::header;
    use repack_digest::sha256_of_bytes;

    /// `a` holds `one`. `b` is a link to it, or else empty, and is listed with the hash of `listed_text`.
    fn write_package(path: &Path, kind: EntryType, listed_type: &str, listed_text: &str) {
        let index = json!({"name": "a", "version": "1", "build": "0", "build_number": 0});
        let a = json!({"_path": "a", "path_type": "hardlink", "sha256": sha256_of_bytes("one")});
        let sha256 = sha256_of_bytes(listed_text);
        let b = json!({"_path": "b", "path_type": listed_type, "sha256": sha256});
        let listing = json!({"paths_version": 1, "paths": [a, b]});

        let file = fs_err::File::create(path).unwrap();
        let encoder = bzip2::write::BzEncoder::new(file, bzip2::Compression::fast());
        let mut tar = tar::Builder::new(encoder);
        for (name, text) in [
            ("info/index.json", index.to_string()),
            ("info/paths.json", listing.to_string()),
            ("a", "one".to_owned()),
        ] {
            let mut header = header(EntryType::Regular, false, text.len() as u64, 0);
            tar.append_data(&mut header, name, text.as_bytes()).unwrap();
        }
        tar.append_link(&mut header(kind, false, 0, 0), "b", "a")
            .unwrap();
        tar.into_inner().unwrap().finish().unwrap();
    }

    #[test]
    fn a_listed_hash_is_checked_whatever_the_kind_of_entry() {
        let differs = Some("b differs from its entry in info/paths.json");
        let folder = tempfile::tempdir().unwrap();
        let package = folder.path().join("a-1-0.tar.bz2");
        for (kind, listed_type, listed_text, expected) in [
            (EntryType::Symlink, "softlink", "one", None),
            (EntryType::Symlink, "hardlink", "two", differs),
            (EntryType::Link, "hardlink", "one", None),
            (EntryType::Link, "hardlink", "two", differs),
            (EntryType::Continuous, "hardlink", "", None),
            (EntryType::Continuous, "hardlink", "two", differs),
        ] {
            write_package(&package, kind, listed_type, listed_text);
            let fault = verify(&package).err().map(|error| error.to_string());
            assert_eq!(fault.as_deref(), expected, "{kind:?} for `{listed_text}`");
        }
    }
}
