//! Fetching a package or a shard once, however many ask, and sending it on while it arrives.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use rattler_digest::digest::Digest;
use rattler_digest::{Md5, Sha256};
use repack_channel::{StoredFile, disk};
use tokio::sync::watch;
use tokio::task::block_in_place;
use url::Url;

use super::listing::{Checksum, Expected};
use super::shelf::Shelf;
use super::upstream::{Upstream, failure, unreachable};
use crate::access_log::Log;
use crate::refusal::Refusal;

/// For a file whose size neither the index nor the upstream tells.
const MAX_UNDECLARED_BYTES: u64 = 4 << 30;

#[derive(Clone)]
pub(super) enum Progress {
    Asking,
    Arriving(Arrived),
    Failed(Refusal),
}

#[derive(Clone)]
pub(super) struct Arrived {
    file: Arc<File>,
    size: u64,
    bytes: u64,
    is_verified: bool,
}

pub(super) struct Transfers {
    pub upstream: Arc<Upstream>,
    /// Starts the names on the shelf, so that one upstream's files cannot be had through another.
    pub upstream_id: String,
    pub shelf: Arc<Shelf>,
    pub log: Log,
    pub running: Mutex<HashMap<String, watch::Receiver<Progress>>>,
}

impl Transfers {
    /// The file is kept under its checksum, so one that the upstream replaces is fetched again.
    pub async fn get(
        self: &Arc<Self>,
        url: impl FnOnce() -> Url,
        expected: Expected,
    ) -> Result<StoredFile, Refusal> {
        let stamp = expected.checksum.to_string();
        let name = format!("{}-{stamp}", self.upstream_id);
        if let Some((file, size)) = self.shelf.take(&name, expected.size).await? {
            return Ok(StoredFile::on_disk(file, size, stamp));
        }
        let mut progress = self.join_or_start(name, url(), expected);
        let size = wait_for(&mut progress, |_| true).await?.size;
        let read = move |range: Range<u64>| {
            let end = range.end;
            let each = move |piece| read_piece(progress.clone(), piece, end);
            stream::iter(disk::pieces(range)).then(each).boxed()
        };
        Ok(StoredFile {
            size,
            stamp,
            read: Box::new(read),
        })
    }

    fn join_or_start(
        self: &Arc<Self>,
        name: String,
        url: Url,
        expected: Expected,
    ) -> watch::Receiver<Progress> {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(progress) = running.get(&name) {
            return progress.clone();
        }
        let (sender, progress) = watch::channel(Progress::Asking);
        running.insert(name.clone(), progress.clone());
        let transfers = self.clone();
        // A task of its own, since the client that asked first may leave.
        tokio::spawn(async move {
            let outcome = transfers.fetch(&name, url, expected, &sender).await;
            transfers
                .running
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .remove(&name);
            let has_begun = matches!(*sender.borrow(), Progress::Arriving(_));
            sender.send_replace(match outcome {
                Ok(whole) => Progress::Arriving(whole),
                Err(refusal) => {
                    // Replies that have begun are in the access log as successes.
                    if has_begun {
                        transfers.log.warn(&refusal.cause);
                    }
                    Progress::Failed(refusal)
                }
            });
        });
        progress
    }

    async fn fetch(
        &self,
        name: &str,
        url: Url,
        expected: Expected,
        progress: &watch::Sender<Progress>,
    ) -> Result<Arrived, Refusal> {
        let whole = |file, size| Arrived {
            file,
            size,
            bytes: size,
            is_verified: true,
        };
        // Another transfer may have ended since the client looked.
        if let Some((file, size)) = self.shelf.take(name, expected.size).await? {
            return Ok(whole(file, size));
        }
        let shown = repack_http::public_url(url.as_str());
        let mut response = self.upstream.get(url, HeaderMap::new()).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(Refusal::not_found());
        }
        let wrong = |what: &str| {
            failure(format!(
                "{shown} has another {what} than its index says, and is not kept"
            ))
        };
        let declared = expected.size.or(response.content_length());
        if response
            .content_length()
            .is_some_and(|sent| Some(sent) != declared)
        {
            return Err(wrong("size"));
        }
        let partial = block_in_place(|| self.shelf.reserve(declared.unwrap_or(0)))?;
        let file = Arc::new(partial.as_file().try_clone()?);
        let mut hasher = Hasher::like(expected.checksum);
        let mut bytes = 0;
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if bytes + chunk.len() as u64 > declared.unwrap_or(MAX_UNDECLARED_BYTES) {
                return Err(wrong("size"));
            }
            block_in_place(|| {
                hasher.update(&chunk);
                file.write_all_at(&chunk, bytes)
            })?;
            bytes += chunk.len() as u64;
            if let Some(size) = declared {
                progress.send_replace(Progress::Arriving(Arrived {
                    bytes,
                    is_verified: false,
                    ..whole(file.clone(), size)
                }));
            }
        }
        if hasher.finish() != expected.checksum || declared.is_some_and(|size| size != bytes) {
            return Err(wrong("checksum"));
        }
        block_in_place(|| {
            if declared.is_none() {
                self.shelf.make_room(bytes)?;
            }
            self.shelf.put(name, partial)
        })?;
        Ok(whole(file, bytes))
    }
}

async fn wait_for(
    progress: &mut watch::Receiver<Progress>,
    is_enough: impl Fn(&Arrived) -> bool,
) -> Result<Arrived, Refusal> {
    loop {
        match &*progress.borrow_and_update() {
            Progress::Arriving(arrived) if is_enough(arrived) => return Ok(arrived.clone()),
            Progress::Failed(refusal) => return Err(refusal.clone()),
            Progress::Asking | Progress::Arriving(_) => {}
        }
        progress.changed().await.map_err(unreachable)?;
    }
}

/// The last piece of a reply, which ends at `end`, waits for the checksum. So no client gets a whole wrong file.
async fn read_piece(
    mut progress: watch::Receiver<Progress>,
    piece: Range<u64>,
    end: u64,
) -> io::Result<Bytes> {
    let is_enough =
        |arrived: &Arrived| arrived.is_verified || (piece.end < end && piece.end <= arrived.bytes);
    let arrived = wait_for(&mut progress, is_enough).await;
    let arrived = arrived.map_err(|refusal| io::Error::other(refusal.cause))?;
    disk::read_at(&arrived.file, piece).await
}

enum Hasher {
    Sha256(Sha256),
    Md5(Md5),
}

impl Hasher {
    fn like(checksum: Checksum) -> Self {
        match checksum {
            Checksum::Sha256(_) => Self::Sha256(Sha256::new()),
            Checksum::Md5(_) => Self::Md5(Md5::new()),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(digest) => digest.update(bytes),
            Self::Md5(digest) => digest.update(bytes),
        }
    }

    fn finish(self) -> Checksum {
        match self {
            Self::Sha256(digest) => Checksum::Sha256(digest.finalize()),
            Self::Md5(digest) => Checksum::Md5(digest.finalize()),
        }
    }
}
