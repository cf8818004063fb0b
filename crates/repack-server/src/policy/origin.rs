//! The channel behind a policy, as it would be served without one.

use std::io::{self, Read};
use std::path::PathBuf;

use futures::TryStreamExt;
use http::StatusCode;
use repack_channel::names::{CONTENTS, REPODATA, REPODATA_ZST, UNPATCHED, sidecar_key};
use repack_channel::{Channel, StoredFile};
use repack_signing::{Attestations, MAX_SIDECAR_BYTES};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::proxy::Proxy;
use crate::refusal::Refusal;
use crate::view::View;

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Own(&'a Channel),
    Proxied(&'a Proxy),
}

/// Which of a subdir's packages an index lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Listing {
    Live,
    /// Also the yanked ones, and none with its corrections.
    Unpatched,
}

/// One version of an index file.
pub(super) struct Opened {
    pub key: String,
    pub file: StoredFile,
}

/// It blocks.
pub(super) fn reader_of(file: StoredFile) -> impl Read {
    SyncIoBridge::new(StreamReader::new((file.read)(0..file.size)))
}

impl Origin<'_> {
    pub(super) async fn open(self, key: &str) -> Result<Option<StoredFile>, Refusal> {
        match self {
            Self::Own(channel) => Ok(channel.open_file(key).await?),
            Self::Proxied(proxy) => match Box::pin(proxy.open(key)).await {
                Err(refusal) if refusal.status == StatusCode::NOT_FOUND => Ok(None),
                opened => opened.map(Some),
            },
        }
    }

    /// Every form that clients get is made from this one file, so that they agree.
    pub(super) async fn index(
        self,
        subdir: &str,
        listing: Listing,
    ) -> Result<Option<Opened>, Refusal> {
        let forms: &[_] = match listing {
            Listing::Live => &[REPODATA_ZST, REPODATA],
            Listing::Unpatched => &[UNPATCHED],
        };
        for form in forms {
            let key = format!("{subdir}/{form}");
            if let Some(file) = self.open(&key).await? {
                return Ok(Some(Opened { key, file }));
            }
        }
        Ok(None)
    }

    /// Only repack's channels have it, and another upstream may answer anything.
    pub(super) async fn contents(self, subdir: &str) -> Result<Option<Opened>, Refusal> {
        let key = format!("{subdir}/{CONTENTS}");
        let file = match self {
            Self::Own(_) => self.open(&key).await?,
            Self::Proxied(_) => self.open(&key).await.unwrap_or(None),
        };
        Ok(file.map(|file| Opened { key, file }))
    }

    /// `None` if it cannot be had, or is not the one with that sha256.
    pub(super) async fn attestations(self, package: &str, sha256: &str) -> Option<Attestations> {
        let file = self
            .open(&sidecar_key(package, Some(sha256)))
            .await
            .ok()??;
        let size = Some(file.size).filter(|size| *size <= MAX_SIDECAR_BYTES as u64)?;
        let chunks: Vec<_> = (file.read)(0..size).try_collect().await.ok()?;
        Attestations::parse(&chunks.concat())
            .ok()
            .filter(|attestations| attestations.sha256() == sha256)
    }

    /// For derived files. A server may be unable to write to its own channel.
    pub(super) fn scratch(self) -> PathBuf {
        match self {
            Self::Own(_) => std::env::temp_dir(),
            Self::Proxied(proxy) => proxy.folder().to_owned(),
        }
    }

    /// A copy that can be read more than once. It blocks.
    pub(super) fn copy_of(self, file: StoredFile) -> io::Result<View> {
        View::write(&self.scratch(), false, |out| {
            io::copy(&mut reader_of(file), out).map(drop)
        })
    }
}
