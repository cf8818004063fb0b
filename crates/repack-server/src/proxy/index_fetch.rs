//! Asking an upstream for one index file, and deciding whether to believe the answer.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, StatusCode, header};
use rattler_digest::{HashingWriter, Sha256};
use repack_channel::names::{REPODATA, REPODATA_ZST, file_name};
use repack_channel::{Incoming, disk};
use tempfile::NamedTempFile;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::contents::Contents;
use super::index_file::{Description, IndexFile};
use super::shards::ShardIndex;
use super::transfers::Transfers;
use super::upstream::{Answer, LONG_PATIENCE, PATIENCE, Upstream, failure};
use crate::refusal::Refusal;
use crate::view::MAX_INDEX_BYTES;

/// For the whole answer, since no newer one can be asked for meanwhile.
const DEADLINE: Duration = Duration::from_secs(600);
const SHARDS_AT_ONCE: usize = 16;

pub(super) struct IndexFetcher {
    pub upstream: Arc<Upstream>,
    pub transfers: Arc<Transfers>,
    pub folder: PathBuf,
    pub incoming: Incoming,
}

impl IndexFetcher {
    /// A failure leaves the `copy` as it is.
    pub async fn fetch(
        &self,
        key: &str,
        copy: Option<&Arc<IndexFile>>,
    ) -> Result<Arc<IndexFile>, Refusal> {
        let fetched = timeout(DEADLINE, self.fetch_slowly(key, copy)).await;
        let seconds = DEADLINE.as_secs();
        fetched.map_err(|_| failure(format!("{key} did not arrive in {seconds} s")))?
    }

    async fn fetch_slowly(
        &self,
        key: &str,
        copy: Option<&Arc<IndexFile>>,
    ) -> Result<Arc<IndexFile>, Refusal> {
        let mut answer = self.ask(key, copy).await?;
        if answer.is_missing() {
            if let Some(copy) = copy.filter(|copy| copy.is_absent()) {
                return Ok(copy.clone());
            }
            self.require_channel(key, &answer, copy.is_some()).await?;
            if copy.is_some() {
                // The upstream may have come back between the two questions.
                answer = self.ask(key, copy).await?;
            }
        }
        let (download, description) = match (answer.status(), copy) {
            (StatusCode::NOT_MODIFIED, Some(copy)) => return Ok(copy.clone()),
            (StatusCode::OK, _) => self.download(&mut answer).await?,
            // A file that lost its permissions must not empty a subdir.
            (StatusCode::FORBIDDEN, Some(_)) if file_name(key) == REPODATA => {
                return Err(answer.failure());
            }
            _ if answer.is_missing() => (self.new_file()?, Description::default()),
            _ => return Err(answer.failure()),
        };
        let (owned_key, before) = (key.to_owned(), copy.cloned());
        let read = move || IndexFile::read(&owned_key, download, description, before.as_deref());
        let unsaved = disk::blocking(read)
            .await
            .map_err(|error| failure(format!("{} is no index: {error}", answer.shown)))?;
        if let Some(copy) = copy {
            self.renew_shards(key, copy, &unsaved.index).await?;
        }
        Ok(Arc::new(block_in_place(|| {
            unsaved.save(&self.folder.join(key))
        })?))
    }

    async fn ask(&self, key: &str, copy: Option<&Arc<IndexFile>>) -> Result<Answer, Refusal> {
        let (conditions, patience) = match copy {
            Some(copy) => (conditions(&copy.description), PATIENCE),
            None => (HeaderMap::new(), LONG_PATIENCE),
        };
        let url = self.upstream.url(key);
        self.upstream.get(url, conditions, patience).await
    }

    /// Every channel has an index of `noarch`. An upstream without one has failed, and its `missing` means nothing.
    async fn require_channel(
        &self,
        key: &str,
        missing: &Answer,
        has_copy: bool,
    ) -> Result<(), Refusal> {
        // After these a client tries another form, so a wrong 404 does no harm.
        if !has_copy && file_name(key) != REPODATA {
            return Ok(());
        }
        let mut was_channel = has_copy;
        for noarch in [REPODATA, REPODATA_ZST].map(|form| format!("noarch/{form}")) {
            if noarch != key && self.ask(&noarch, None).await?.status() == StatusCode::OK {
                return Ok(());
            }
            was_channel |= block_in_place(|| IndexFile::is_present_at(&self.folder.join(noarch)));
        }
        Err(match missing.status() {
            StatusCode::NOT_FOUND if !was_channel => Refusal::not_found(),
            status => failure(format!(
                "{} answered {status}, and the upstream gives no noarch/{REPODATA}",
                missing.shown
            )),
        })
    }

    fn new_file(&self) -> std::io::Result<NamedTempFile> {
        block_in_place(|| self.incoming.create(""))
    }

    async fn download(&self, answer: &mut Answer) -> Result<(NamedTempFile, Description), Refusal> {
        let mut download = HashingWriter::<_, Sha256>::new(self.new_file()?);
        let mut size = 0;
        while let Some(chunk) = answer.chunk().await? {
            size += chunk.len() as u64;
            if size > MAX_INDEX_BYTES {
                let shown = &answer.shown;
                return Err(failure(format!("{shown} is over {MAX_INDEX_BYTES} bytes")));
            }
            block_in_place(|| download.write_all(&chunk))?;
        }
        let (download, sha256) = download.finalize();
        let description = Description {
            sha256: Some(hex::encode(sha256)),
            etag: answer.header(header::ETAG),
            // A date has whole seconds, so the file may change again within the one that it names.
            last_modified: answer
                .header(header::LAST_MODIFIED)
                .filter(|date| Some(date) != answer.header(header::DATE).as_ref()),
            base_url: None,
        };
        Ok((download, description))
    }

    /// A shard index replaces the old one only with the shards that clients use, or an outage would take those names away.
    async fn renew_shards(
        &self,
        key: &str,
        old: &IndexFile,
        new: &IndexFile,
    ) -> Result<(), Refusal> {
        let (Contents::ShardIndex(before), Contents::ShardIndex(after)) =
            (&*old.contents, &*new.contents)
        else {
            return Ok(());
        };
        let subdir = key.split('/').next().unwrap_or_default();
        let Some(folder) = new.base_folder(&self.upstream, subdir) else {
            return Ok(());
        };
        let in_use: Vec<_> = block_in_place(|| {
            ShardIndex::changes(before, after)
                .filter(|(old, _)| self.transfers.has_shard(old))
                .map(|(_, new)| new)
                .collect()
        });
        let folder = &folder;
        stream::iter(in_use)
            .map(|shard| async move { self.transfers.shard_bytes(folder, shard).await.map(drop) })
            .buffer_unordered(SHARDS_AT_ONCE)
            .try_collect()
            .await
            .map_err(|refusal| failure(format!("a shard that it names: {}", refusal.cause)))
    }
}

fn conditions(cached: &Description) -> HeaderMap {
    let condition = match (&cached.etag, &cached.last_modified) {
        (Some(etag), _) => Some((header::IF_NONE_MATCH, etag)),
        (None, date) => date.as_ref().map(|date| (header::IF_MODIFIED_SINCE, date)),
    };
    HeaderMap::from_iter(condition.and_then(|(name, value)| Some((name, value.parse().ok()?))))
}
