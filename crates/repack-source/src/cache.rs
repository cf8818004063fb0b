//! The source cache: `KEY/NAME`, where KEY is a digest, so an entry can always be checked.

use std::io;
use std::path::{Path, PathBuf};

use repack_digest::Algorithm;

use crate::digest::{Expected, Hasher};
use crate::error::Error;
use crate::fetched::Fetched;

/// One entry, locked against other processes for as long as this value lives.
pub(crate) struct Entry {
    pub folder: PathBuf,
    _lock: fs_err::File,
}

const PARTIAL: &str = ".partial";

impl Entry {
    pub async fn lock(cache: &Path, key: &str) -> io::Result<Self> {
        let folder = cache.join(key);
        fs_err::create_dir_all(&folder)?;
        let lock = fs_err::File::create(folder.join(".lock"))?;
        let lock = tokio::task::spawn_blocking(move || lock.file().lock().map(|()| lock)).await??;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    pub fn partial(&self) -> PathBuf {
        self.folder.join(PARTIAL)
    }

    /// The cached file, if it still has the expected digests. A damaged one is removed.
    ///
    /// Its name must fit too, or a recipe with a new version and the old hash would get the old file.
    pub fn verified(
        &self,
        expected: Expected,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Fetched>, Error> {
        for entry in fs_err::read_dir(&self.folder)? {
            let entry = entry?;
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with('.') || !is_wanted(&name) {
                continue;
            }
            match tokio::task::block_in_place(|| Hasher::of_file(&path, expected))?.verify(&name) {
                Ok(sha256) => {
                    tracing::debug!("cache hit: the download {name}");
                    return Ok(Some(Fetched {
                        path,
                        name,
                        sha256,
                        offered_name: None,
                        warnings: Vec::new(),
                    }));
                }
                // The key is the first digest. If only another is wrong, so is the recipe.
                Err(Error::Mismatch { algorithm, .. })
                    if key_digest(expected).is_some_and(|(key, _)| key == algorithm) =>
                {
                    fs_err::remove_file(&path)?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    pub fn commit(&self, file: &Path, name: &str, sha256: String) -> io::Result<Fetched> {
        let name = stored_name(name);
        let path = self.folder.join(name);
        fs_err::rename(file, &path)?;
        Ok(Fetched {
            path,
            name: name.to_owned(),
            sha256,
            offered_name: None,
            warnings: Vec::new(),
        })
    }
}

/// Hidden names are the entry's own.
pub(crate) fn stored_name(name: &str) -> &str {
    match name.trim_start_matches('.') {
        "" => "download",
        name => name,
    }
}

/// The digest that names a file's entry: its sha256 if known.
pub(crate) fn key_digest<'a>(expected: Expected<'a>) -> Option<(Algorithm, &'a str)> {
    crate::digest::sha256_in(expected)
        .map(|hex| (Algorithm::Sha256, hex))
        .or(expected.first().copied())
}

/// A digest names a folder of the cache, so it must be nothing that could lead out of it.
pub(crate) fn check_digests(expected: Expected, place: &str) -> Result<(), Error> {
    for (algorithm, hex) in expected {
        if !hex.chars().all(|c| c.is_ascii_hexdigit()) {
            let place = repack_http::redact(place);
            let cause = format!("the {algorithm} of {place} is {hex:?}, which is not hexadecimal");
            return Err(io::Error::other(cause).into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_cannot_be_a_path() {
        assert!(check_digests(&[(Algorithm::Sha256, "09af")], "a").is_ok());
        assert!(
            check_digests(
                &[(Algorithm::Md5, "09af"), (Algorithm::Sha256, "/../..")],
                "a"
            )
            .is_err()
        );
    }
}
