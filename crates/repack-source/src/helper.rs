//! Files that a helper program downloads, so that the user's settings for that program apply.

use std::path::Path;

use repack_digest::Algorithm;

use crate::cache::{Entry, check_digests};
use crate::digest::{Expected, Hasher};
use crate::error::Error;
use crate::fetch::{Fetcher, NOT_CACHED};
use crate::fetched::Fetched;

impl Fetcher {
    /// The cached file of that `sha256` whose name `is_wanted`, or else what `download` leaves in the folder that it is given.
    pub async fn file_by_helper<E: From<Error>>(
        &self,
        place: String,
        sha256: &str,
        is_wanted: impl Fn(&str) -> bool,
        download: impl AsyncFnOnce(&Path) -> Result<Fetched, E>,
    ) -> Result<Fetched, E> {
        let expected = [(Algorithm::Sha256, sha256)];
        check_digests(&expected, &place)?;
        let entry = Entry::lock(&self.cache, &format!("sha256-{sha256}"))
            .await
            .map_err(Error::from)?;
        if let Some(fetched) = entry.verified(&expected, is_wanted)? {
            return Ok(fetched);
        }
        if self.offline {
            return Err(Error::wheel_unreachable(place, NOT_CACHED).into());
        }
        // Under the entry's lock, a scratch folder can only be what a killed run left.
        let scratch = entry.folder.join(".pip");
        let _ = std::fs::remove_dir_all(&scratch);
        let outcome = download(&scratch).await.and_then(|saved| {
            let kept = entry.commit(&saved.path, &saved.name, saved.sha256);
            Ok(Fetched {
                warnings: saved.warnings,
                ..kept.map_err(Error::from)?
            })
        });
        let _ = std::fs::remove_dir_all(&scratch);
        outcome
    }
}

impl Fetched {
    /// A file that a helper has saved. `place` stands for it in messages.
    pub fn verified(path: &Path, expected: Expected, place: &str) -> Result<Self, Error> {
        let hasher = tokio::task::block_in_place(|| Hasher::of_file(path, expected))?;
        Ok(Self {
            path: path.to_owned(),
            name: path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            offered_name: None,
            sha256: hasher.verify(place)?,
            warnings: Vec::new(),
        })
    }
}
