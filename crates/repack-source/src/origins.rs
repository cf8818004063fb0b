//! What a cached file was downloaded as. A checksum alone would let a raised version with the old hash take the old file.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use repack_digest::sha256_of_bytes;
use serde::{Deserialize, Serialize};

const FILE: &str = ".origins.json";

/// Lies in a cache entry's folder.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Origins {
    /// The digest of each URL, with the version that a recipe took it for. That is empty if no recipe asked.
    requests: BTreeSet<(String, String)>,
    /// The name in the server's `Content-Disposition`.
    pub offered_name: Option<String>,
}

/// Credentials change while the file stays the same.
fn digest_of(url: &str) -> String {
    sha256_of_bytes(repack_http::redact(url))
}

impl Origins {
    /// Empty if there is no readable record.
    pub fn read(entry: &Path) -> Self {
        let bytes = std::fs::read(entry.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Whether the file can stand for `url` as that version of a recipe. The first recipe to take it claims it.
    pub fn cover(&self, url: &str, version: &str) -> bool {
        let has = |version: &str| {
            self.requests
                .contains(&(digest_of(url), version.to_owned()))
        };
        let is_unclaimed = self.requests.iter().all(|(_, version)| version.is_empty());
        version.is_empty() || has(version) || self.requests.is_empty() || (is_unclaimed && has(""))
    }

    pub fn note(&mut self, entry: &Path, url: &str, version: &str) -> io::Result<()> {
        self.requests.insert((digest_of(url), version.to_owned()));
        let partial = tempfile::NamedTempFile::new_in(entry)?;
        fs_err::write(&partial, serde_json::to_vec(self)?)?;
        fs_err::set_permissions(
            &partial,
            fs_err::metadata(entry.join(".lock"))?.permissions(),
        )?;
        partial.persist(entry.join(FILE))?;
        Ok(())
    }
}
