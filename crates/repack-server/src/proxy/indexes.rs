//! Keeping an upstream's index files current, with one request for all who ask at once.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode, header};
use rattler_digest::{HashingWriter, Sha256};
use repack_channel::{Incoming, disk};
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::index_file::{Description, IndexFile, MAX_INDEX_BYTES};
use super::upstream::{Upstream, failure, unreachable};
use crate::access_log::Log;
use crate::refusal::Refusal;

/// How long the upstream may be silent before the cached copy is served. Clients give up after a minute.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Indexes {
    pub upstream: Arc<Upstream>,
    pub folder: PathBuf,
    pub incoming: Incoming,
    pub log: Log,
    pub slots: Mutex<HashMap<String, Arc<Slot>>>,
}

#[derive(Default)]
pub(super) struct Slot {
    last: Mutex<Option<Check>>,
    /// Held while the upstream is being asked.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Check {
    /// It answers those who asked before this.
    time: Instant,
    /// When other contents were last seen.
    changed: Option<Instant>,
    outcome: Result<Arc<IndexFile>, Refusal>,
}

impl Slot {
    fn last(&self) -> Option<Check> {
        self.last
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    fn last_since(&self, since: Option<Instant>) -> Option<Check> {
        self.last().filter(|check| Some(check.time) >= since)
    }
}

impl Indexes {
    fn slot(&self, key: &str) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        slots.entry(key.to_owned()).or_default().clone()
    }

    pub fn last_change(&self, key: &str) -> Option<Instant> {
        self.slot(key).last()?.changed
    }

    /// The file as the upstream has had it at some moment `since`, or else since the server started.
    pub async fn get(
        self: &Arc<Self>,
        key: &str,
        since: Option<Instant>,
    ) -> Result<Arc<IndexFile>, Refusal> {
        let slot = self.slot(key);
        if let Some(check) = slot.last_since(since) {
            return check.outcome;
        }
        let (indexes, key) = (self.clone(), key.to_owned());
        // A task of its own goes on when a client loses patience, so that its next attempt finds the file.
        let checking = tokio::spawn(async move {
            let _turn = slot.turn.lock().await;
            if let Some(check) = slot.last_since(since) {
                return check.outcome;
            }
            let check = indexes.check(&key, slot.last()).await;
            *slot.last.lock().unwrap_or_else(PoisonError::into_inner) = Some(check.clone());
            check.outcome
        });
        checking.await.map_err(unreachable)?
    }

    async fn check(&self, key: &str, last: Option<Check>) -> Check {
        let changed = last.as_ref().and_then(|last| last.changed);
        let cached = match last {
            Some(last) => last.outcome.ok(),
            None => block_in_place(|| IndexFile::load(key, &self.folder.join(key))).map(Arc::new),
        };
        let time = Instant::now();
        match self.fetch(key, cached.as_ref()).await {
            Ok(file) => {
                let is_same = cached
                    .is_some_and(|cached| cached.description.sha256 == file.description.sha256);
                let is_new = !is_same && file.description.sha256.is_some();
                Check {
                    time,
                    changed: if is_new { Some(time) } else { changed },
                    outcome: Ok(file),
                }
            }
            Err(refusal) => {
                if cached.is_some() {
                    self.log
                        .warn(&format!("{key} comes from the cache: {}", refusal.cause));
                }
                Check {
                    // Those who asked meanwhile need not wait for the same failure.
                    time: Instant::now(),
                    changed,
                    outcome: cached.ok_or(refusal),
                }
            }
        }
    }

    async fn fetch(
        &self,
        key: &str,
        cached: Option<&Arc<IndexFile>>,
    ) -> Result<Arc<IndexFile>, Refusal> {
        let url = self.upstream.url(key);
        let shown = repack_http::public_url(url.as_str());
        let patience = if cached.is_some() {
            PATIENCE
        } else {
            Duration::MAX
        };
        let silent = |_| failure(format!("{shown} was silent for {} s", PATIENCE.as_secs()));
        let conditions = cached
            .map(|cached| conditions(&cached.description))
            .unwrap_or_default();
        let mut response = timeout(patience, self.upstream.get(url, conditions))
            .await
            .map_err(silent)??;
        match (response.status(), cached) {
            (StatusCode::NOT_MODIFIED, Some(cached)) => return Ok(cached.clone()),
            (StatusCode::NOT_FOUND, Some(cached)) if cached.description.sha256.is_none() => {
                return Ok(cached.clone());
            }
            _ => {}
        }
        let mut download =
            HashingWriter::<_, Sha256>::new(block_in_place(|| self.incoming.create(""))?);
        let is_present = response.status() != StatusCode::NOT_FOUND;
        let mut size = 0;
        while is_present
            && let Some(chunk) = timeout(patience, response.chunk())
                .await
                .map_err(silent)?
                .map_err(unreachable)?
        {
            size += chunk.len() as u64;
            if size > MAX_INDEX_BYTES {
                return Err(failure(format!("{shown} is over {MAX_INDEX_BYTES} bytes")));
            }
            block_in_place(|| download.write_all(&chunk))?;
        }
        let (download, sha256) = download.finalize();
        let text_of = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
        let mut description = Description::default();
        if is_present {
            description.sha256 = Some(hex::encode(sha256));
            description.etag = text_of(header::ETAG);
            // A date has whole seconds, so the file may change again within the one that it names.
            description.last_modified = text_of(header::LAST_MODIFIED)
                .filter(|date| Some(date) != text_of(header::DATE).as_ref());
        }
        let (key, before, path) = (key.to_owned(), cached.cloned(), self.folder.join(key));
        let kept = disk::blocking(move || {
            IndexFile::keep(&key, download, description, before.as_deref(), &path)
        });
        let kept = kept
            .await
            .map_err(|error| failure(format!("{shown} cannot be kept: {error}")))?;
        Ok(Arc::new(kept))
    }
}

fn conditions(cached: &Description) -> HeaderMap {
    let condition = match (&cached.etag, &cached.last_modified) {
        (Some(etag), _) => Some((header::IF_NONE_MATCH, etag)),
        (None, date) => date.as_ref().map(|date| (header::IF_MODIFIED_SINCE, date)),
    };
    HeaderMap::from_iter(condition.and_then(|(name, value)| Some((name, value.parse().ok()?))))
}
