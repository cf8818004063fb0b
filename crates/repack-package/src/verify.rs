//! Checking a package's payload against its own list of files.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use rattler_conda_types::package::{PathType, PathsJson};
use sha2::{Digest, Sha256};

use crate::read::{MAX_PAYLOAD_BYTES, each_entry};
use crate::{Error, Info};

const MAX_ENTRIES: usize = 1_000_000;

pub(crate) fn sha256_and_size(input: impl Read) -> io::Result<(String, u64)> {
    let (mut input, mut digest, mut size) =
        (BufReader::with_capacity(1 << 18, input), Sha256::new(), 0);
    while let chunk @ [_, ..] = input.fill_buf()? {
        let length = chunk.len();
        digest.update(chunk);
        size += length as u64;
        input.consume(length);
    }
    Ok((hex::encode(digest.finalize()), size))
}

/// A file's sha256, in lower-case hexadecimal.
pub fn sha256_of(path: &Path) -> io::Result<String> {
    Ok(sha256_and_size(fs_err::File::open(path)?)?.0)
}

/// Decompresses the whole package and compares each file with `info/paths.json`.
pub fn verify(package: &Path) -> Result<Info, Error> {
    let (mut info, mut found, mut total) = (Info::default(), HashMap::new(), 0u64);
    each_entry(package, true, |name, entry| {
        total = total.saturating_add(entry.size());
        if name.starts_with('/') || name.split('/').any(|part| part == "..") {
            return Err(Error::Invalid(format!(
                "its entry `{name}` leaves the prefix"
            )));
        } else if total > MAX_PAYLOAD_BYTES || found.len() >= MAX_ENTRIES {
            return Err(Error::Invalid(format!(
                "it is over the limit of 256 GiB or {MAX_ENTRIES} files"
            )));
        } else if name.starts_with("info/") {
            return info.keep(name, entry);
        }
        let kind = entry.header().entry_type();
        if !kind.is_dir() {
            found.insert(
                name.to_owned(),
                kind.is_file().then(|| sha256_and_size(entry)).transpose()?,
            );
        }
        Ok(())
    })?;
    info.index()?;
    // The oldest packages list no hashes.
    let Some(listing) = info.json::<PathsJson>("paths.json")? else {
        return Ok(info);
    };
    for listed in listing
        .paths
        .iter()
        .filter(|listed| listed.path_type != PathType::Directory)
    {
        let path = listed.relative_path.to_string_lossy();
        match found.remove(&*path) {
            None if !path.starts_with("info/") => {
                return Err(Error::Invalid(format!(
                    "it lists {path}, but does not contain it"
                )));
            }
            Some(Some((sha256, size)))
                if listed
                    .sha256
                    .is_some_and(|hash| hex::encode(hash) != sha256)
                    || listed.size_in_bytes.is_some_and(|bytes| bytes != size) =>
            {
                return Err(Error::Invalid(format!(
                    "{path} differs from its entry in info/paths.json"
                )));
            }
            _ => {}
        }
    }
    found.into_keys().min().map_or(Ok(info), |path| {
        Err(Error::Invalid(format!(
            "it contains {path}, but does not list it"
        )))
    })
}
