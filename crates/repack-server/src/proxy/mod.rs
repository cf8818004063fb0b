//! A caching proxy for another channel.

mod contents;
mod group;
mod index_fetch;
mod index_file;
mod indexes;
mod listed;
mod listing;
mod lookup;
mod options;
mod package_cache;
mod relations;
mod rewrite;
mod shards;
mod transfers;
mod upstream;
mod views;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;
use rattler_digest::{Sha256, parse_digest_from_hex};
use repack_channel::StoredFile;
use repack_channel::names::{
    FRONT_PAGE, PAGES, REPODATA, REPODATA_ZST, SHARD_INDEX, SHARD_SUFFIX, is_package, parse_sidecar,
};

use crate::refusal::Refusal;
use contents::Contents;
pub(crate) use group::ProxyGroup;
use indexes::{Freshness, Indexes};
use listed::Listed;
pub(crate) use listing::{Checksum, NameHash, name_hash};
use lookup::Lookup;
pub use options::ProxyOptions;
use transfers::Transfers;
use upstream::Upstream;
use views::Views;

/// How long clients are sent to repodata once a shard has been missing.
const WITHOUT_SHARDS: Duration = Duration::from_secs(60);

pub(crate) struct Proxy {
    upstream: Arc<Upstream>,
    indexes: Arc<Indexes>,
    views: Views,
    transfers: Arc<Transfers>,
    /// By subdir: when the upstream last lacked a shard that its index names.
    last_missing_shard: Mutex<HashMap<String, Instant>>,
}

impl Proxy {
    /// `key` is that of a channel's public file.
    pub async fn open(&self, key: &str) -> Result<StoredFile, Refusal> {
        let found = match key.split('/').collect::<Vec<_>>()[..] {
            // Another site's scripts must not run where a browser holds our token.
            [FRONT_PAGE] | [PAGES, _] => None,
            [subdir, "shards", shard] => self.shard(subdir, shard).await?,
            [subdir, file] if is_package(file) => {
                self.fetch(self.lookup(subdir, file).run().await?).await?
            }
            [subdir, file] if let Some((package, sha256)) = parse_sidecar(file) => {
                let sha256 = sha256.and_then(parse_digest_from_hex::<Sha256>);
                self.fetch(self.lookup(subdir, package).sidecar(sha256).await?)
                    .await?
            }
            // After a 404 a client tries another form, which may be in the cache.
            [subdir, SHARD_INDEX] => self.shard_index(subdir, key).await.unwrap_or(None),
            [_, REPODATA_ZST] | ["notices.json"] => self.index(key).await.unwrap_or(None),
            // A client takes a 404 for repodata.json for an empty subdir, which a failure must not look like.
            _ => self.index(key).await?,
        };
        found.ok_or_else(Refusal::not_found)
    }

    /// Where the cache has this upstream's index files.
    pub fn folder(&self) -> &Path {
        &self.views.folder
    }

    /// `None` unless the upstream lists the package with that checksum.
    pub async fn open_pinned(
        &self,
        subdir: &str,
        file: &str,
        checksum: Checksum,
    ) -> Result<Option<StoredFile>, Refusal> {
        let listed = self.lookup(subdir, file).run().await?;
        self.fetch(listed.and_then(|listed| listed.pinned(checksum)))
            .await
    }

    pub async fn is_yanked(&self, subdir: &str, file: &str) -> bool {
        self.lookup(subdir, file).is_yanked().await
    }

    async fn index(&self, key: &str) -> Result<Option<StoredFile>, Refusal> {
        let index = self.indexes.get(key, Freshness::current()).await?;
        Ok(self.views.of(key, &index).await?)
    }

    fn last_missing_shard(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.last_missing_shard
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` also if its shards cannot be had, and repodata can.
    async fn shard_index(&self, subdir: &str, key: &str) -> Result<Option<StoredFile>, Refusal> {
        let missed = self.last_missing_shard().get(subdir).copied();
        if missed.is_some_and(|time| time.elapsed() < WITHOUT_SHARDS) {
            for form in [REPODATA_ZST, REPODATA] {
                if let Ok(Some(_)) = self.index(&format!("{subdir}/{form}")).await {
                    return Ok(None);
                }
            }
        }
        let index = self.indexes.get(key, Freshness::current()).await?;
        match index.base_folder(&self.upstream, subdir) {
            Some(_) => Ok(self.views.of(key, &index).await?),
            None => Ok(None),
        }
    }

    /// A shard is named by its hash, so it cannot become stale.
    async fn shard(&self, subdir: &str, file: &str) -> Result<Option<StoredFile>, Refusal> {
        let sha256 = file
            .strip_suffix(SHARD_SUFFIX)
            .and_then(parse_digest_from_hex::<Sha256>);
        let key = format!("{subdir}/{SHARD_INDEX}");
        let index = match self.indexes.copy(&key).await {
            Some(copy) => copy,
            None => self.indexes.get(&key, Freshness::current()).await?,
        };
        let Some((sha256, folder)) = sha256.zip(index.base_folder(&self.upstream, subdir)) else {
            return Ok(None);
        };
        let shard = self.transfers.get(Listed::shard(&folder, sha256)).await;
        if shard
            .as_ref()
            .is_err_and(|refusal| refusal.status == StatusCode::NOT_FOUND)
            && matches!(&*index.contents, Contents::ShardIndex(shards) if shards.names(&sha256))
            && self
                .last_missing_shard()
                .insert(subdir.to_owned(), Instant::now())
                .is_none()
        {
            self.indexes.log.warn(&format!(
                "the upstream lacks a shard that its {key} names, so clients get repodata"
            ));
        }
        shard.map(Some)
    }

    fn lookup(&self, subdir: &str, file: &str) -> Lookup {
        Lookup {
            indexes: self.indexes.clone(),
            subdir: subdir.to_owned(),
            file: file.to_owned(),
        }
    }

    async fn fetch(&self, listed: Option<Listed>) -> Result<Option<StoredFile>, Refusal> {
        match listed {
            Some(listed) => self.transfers.get(listed).await.map(Some),
            None => Ok(None),
        }
    }
}
