//! A caching proxy for another channel.

mod index_file;
mod indexes;
mod listing;
mod options;
mod rewrite;
mod shelf;
mod transfers;
mod upstream;

use std::sync::Arc;
use std::time::Instant;

use rattler_digest::{Sha256, parse_digest_from_hex};
use repack_channel::StoredFile;
use repack_channel::names::{
    REPODATA, REPODATA_ZST, SHARD_INDEX, SHARD_SUFFIX, UNPATCHED, is_package,
};
use url::Url;

use crate::access_log::Log;
use crate::error::Result;
use crate::refusal::Refusal;
use index_file::IndexFile;
use indexes::Indexes;
use listing::{Checksum, Expected};
pub use options::ProxyOptions;
pub(crate) use shelf::Shelf;
use transfers::Transfers;
use upstream::{Upstream, within};

pub(crate) struct Proxy {
    upstream: Arc<Upstream>,
    indexes: Arc<Indexes>,
    transfers: Arc<Transfers>,
}

impl Proxy {
    pub fn new(
        channel: &Url,
        options: &ProxyOptions,
        shelf: Arc<Shelf>,
        log: &Log,
    ) -> Result<Self> {
        let upstream = Arc::new(Upstream::new(channel, options)?);
        let indexes = Indexes {
            upstream: upstream.clone(),
            folder: shelf.index_folder(&upstream.id()),
            incoming: shelf.incoming(),
            log: log.clone(),
            slots: Default::default(),
        };
        let transfers = Transfers {
            upstream: upstream.clone(),
            upstream_id: upstream.id(),
            shelf,
            log: log.clone(),
            running: Default::default(),
        };
        Ok(Self {
            upstream,
            indexes: Arc::new(indexes),
            transfers: Arc::new(transfers),
        })
    }

    /// `key` is that of a channel's public file.
    pub async fn open(&self, key: &str) -> Result<StoredFile, Refusal> {
        let found = match key.split('/').collect::<Vec<_>>()[..] {
            // Another site's scripts must not run where a browser holds our token.
            _ if key.ends_with(".html") => None,
            [subdir, "shards", shard] => self.shard(subdir, shard).await?,
            [subdir, file] if is_package(file) => self.package(subdir, file).await?,
            [subdir, SHARD_INDEX] => self
                .shard_index(subdir, Some(Instant::now()))
                .await
                .and_then(|(index, _)| index.to_send()),
            // After a 404 a client tries another form, which may be in the cache.
            [_, REPODATA_ZST] | ["notices.json"] => self
                .indexes
                .get(key, Some(Instant::now()))
                .await
                .ok()
                .and_then(|index| index.to_send()),
            // A client takes a 404 for repodata.json for an empty subdir, which a failure must not look like.
            _ => self.indexes.get(key, Some(Instant::now())).await?.to_send(),
        };
        found.ok_or_else(Refusal::not_found)
    }

    /// With the folder of its shards. `None` if either cannot be had, and clients must read repodata.
    async fn shard_index(
        &self,
        subdir: &str,
        since: Option<Instant>,
    ) -> Option<(Arc<IndexFile>, Url)> {
        let index = self
            .indexes
            .get(&format!("{subdir}/{SHARD_INDEX}"), since)
            .await
            .ok()?;
        let shards = self
            .upstream
            .folder(subdir, index.description.base_url.as_ref()?)?;
        Some((index, shards))
    }

    /// A shard is named by its hash, so it cannot become stale.
    async fn shard(&self, subdir: &str, file: &str) -> Result<Option<StoredFile>, Refusal> {
        let sha256 = file
            .strip_suffix(SHARD_SUFFIX)
            .and_then(parse_digest_from_hex::<Sha256>);
        let Some((sha256, (_, folder))) = sha256.zip(self.shard_index(subdir, None).await) else {
            return Ok(None);
        };
        let expected = Expected {
            checksum: Checksum::Sha256(sha256),
            size: None,
        };
        self.transfers
            .get(|| within(&folder, file), expected)
            .await
            .map(Some)
    }

    async fn package(&self, subdir: &str, file: &str) -> Result<Option<StoredFile>, Refusal> {
        let asked = Instant::now();
        // The client may have read another form, which must not be newer than the one that we check against.
        let forms = [SHARD_INDEX, REPODATA, REPODATA_ZST];
        let changed = forms.map(|form| self.indexes.last_change(&format!("{subdir}/{form}")));
        let listed = match self
            .look_up(subdir, file, changed.into_iter().flatten().max())
            .await
        {
            Ok(Some(listed)) => Some(listed),
            // A lock file's package comes without a look at the index, and may be newer than ours.
            Ok(None) | Err(_) => self.look_up(subdir, file, Some(asked)).await?,
        };
        let Some((index, expected)) = listed else {
            return Ok(None);
        };
        let url = || {
            let base_url = index.description.base_url.as_ref();
            match base_url.and_then(|base_url| self.upstream.folder(subdir, base_url)) {
                Some(folder) => within(&folder, file),
                None => self.upstream.url(&format!("{subdir}/{file}")),
            }
        };
        self.transfers.get(url, expected).await.map(Some)
    }

    /// The repodata that lists the package, and what it says of it.
    async fn look_up(
        &self,
        subdir: &str,
        file: &str,
        since: Option<Instant>,
    ) -> Result<Option<(Arc<IndexFile>, Expected)>, Refusal> {
        let form = async |name| self.indexes.get(&format!("{subdir}/{name}"), since).await;
        let mut index = match form(REPODATA_ZST).await {
            Ok(index) if index.listing.is_some() => index,
            _ => form(REPODATA).await?,
        };
        if index
            .listing
            .as_ref()
            .is_some_and(|listing| listing.is_yanked(file))
        {
            index = form(UNPATCHED).await?;
        }
        let expected = index.listing.as_ref().and_then(|listing| listing.get(file));
        Ok(expected.map(|expected| (index, expected)))
    }
}
