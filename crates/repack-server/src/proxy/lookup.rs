//! What an upstream's indexes say of one package. Their forms are written one after another, and can disagree.

use std::sync::Arc;

use futures::{StreamExt, stream};
use rattler_digest::Sha256Hash;
use repack_channel::names::{REPODATA, REPODATA_ZST, SHARD_INDEX, UNPATCHED};
use tokio::task::block_in_place;
use url::Url;

use super::contents::Contents;
use super::index_file::IndexFile;
use super::indexes::{Freshness, Indexes};
use super::listed::Listed;
use super::listing::{Expected, Listing};
use super::upstream::{failure, within};
use crate::refusal::Refusal;

/// The cheapest first, of those that can answer for any package.
const FORMS: [&str; 3] = [REPODATA_ZST, SHARD_INDEX, REPODATA];

#[derive(Clone)]
pub(super) struct Lookup {
    pub indexes: Arc<Indexes>,
    pub subdir: String,
    pub file: String,
}

/// What one form says.
struct Entry {
    url: Url,
    expected: Expected,
    sidecar: Option<Sha256Hash>,
}

impl Lookup {
    /// `None` if no form lists the package.
    pub async fn run(self) -> Result<Option<Listed>, Refusal> {
        let asked = Freshness::current();
        let mut entries = self.in_cached_forms().await;
        if entries.is_empty() {
            // A lock file's package comes without a look at the index, and may be newer than ours.
            entries.extend(self.in_any_form(asked).await?);
        }
        let Some(url) = entries.first().map(|entry| entry.url.clone()) else {
            return Ok(None);
        };
        let ask_again = move |form| {
            let lookup = self.clone();
            async move { Some(lookup.in_form(form, asked).await.ok()??.expected) }
        };
        let known = entries.iter().map(|entry| entry.expected);
        let fresh = stream::iter(FORMS).filter_map(ask_again).boxed();
        Ok(Some(Listed::new(url, known, fresh)))
    }

    /// As the cached repodata has it.
    pub async fn is_yanked(&self) -> bool {
        for form in [REPODATA_ZST, REPODATA] {
            if let Some(copy) = self.indexes.copy(&self.key(form)).await
                && matches!(&*copy.contents, Contents::Repodata(listing) if listing.is_yanked(&self.file))
            {
                return true;
            }
        }
        false
    }

    /// The package's sidecar with that sha256, or else the one that the index now names.
    pub async fn sidecar(self, sha256: Option<Sha256Hash>) -> Result<Option<Listed>, Refusal> {
        let mut entry = self.in_cached_forms().await.into_iter().next();
        if entry
            .as_ref()
            .is_none_or(|entry| sha256.or(entry.sidecar).is_none())
        {
            entry = self.in_any_form(Freshness::recent()).await?;
        }
        Ok(entry.and_then(|entry| Some(Listed::sidecar(&entry.url, sha256.or(entry.sidecar)?))))
    }

    fn key(&self, form: &str) -> String {
        format!("{}/{form}", self.subdir)
    }

    /// The client has read one of these, if any. The one in use is renewed, and the others if they differ from it.
    async fn in_cached_forms(&self) -> Vec<Entry> {
        let mut cached = Vec::new();
        for form in FORMS {
            let key = self.key(form);
            let copy = self.indexes.copy(&key).await;
            if let Some(copy) = copy.filter(|copy| !copy.is_absent()) {
                cached.push((self.indexes.last_check(&key).await, form, copy));
            }
        }
        cached.sort_by_key(|(last_check, ..)| std::cmp::Reverse(*last_check));
        let recent = Freshness::recent();
        let mut entries: Vec<Option<Entry>> = Vec::new();
        for (_, form, copy) in cached {
            if let Some(in_use) = entries.first() {
                let expected = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.expected);
                let as_cached = self.in_index(&copy, None).await;
                // A form that cannot tell without the upstream has not been read for this name.
                if as_cached.is_err()
                    || as_cached.is_ok_and(|own| expected(&own) == expected(in_use))
                {
                    continue;
                }
            }
            let index = self.indexes.get(&self.key(form), recent).await;
            if let Ok(entry) = self.in_index(&index.unwrap_or(copy), None).await {
                entries.push(entry);
            }
        }
        entries.into_iter().flatten().collect()
    }

    /// Fails if none lists it and plain repodata cannot be read.
    async fn in_any_form(&self, freshness: Freshness) -> Result<Option<Entry>, Refusal> {
        let mut outcome = Ok(None);
        for form in FORMS {
            outcome = self.in_form(form, freshness).await;
            if let Ok(Some(_)) = outcome {
                break;
            }
        }
        outcome
    }

    async fn in_form(&self, form: &str, freshness: Freshness) -> Result<Option<Entry>, Refusal> {
        let index = self.indexes.get(&self.key(form), freshness).await?;
        self.in_index(&index, Some(freshness)).await
    }

    /// Without `freshness`, it fails rather than wait for a further file from the upstream.
    async fn in_index(
        &self,
        index: &IndexFile,
        freshness: Option<Freshness>,
    ) -> Result<Option<Entry>, Refusal> {
        let fetcher = &self.indexes.fetcher;
        let folder = index.base_folder(&fetcher.upstream, &self.subdir);
        match &*index.contents {
            Contents::Repodata(listing) => self.in_listing(listing, folder, freshness).await,
            Contents::ShardIndex(shards) => {
                let Some((shard, folder)) = shards.shard_of(&self.file).zip(folder) else {
                    return Ok(None);
                };
                if freshness.is_none() && !fetcher.transfers.has_shard(&shard) {
                    return Err(failure("the shard is not cached"));
                }
                let bytes = fetcher.transfers.shard_bytes(&folder, shard).await?;
                let listing = block_in_place(|| Listing::read_shard(&bytes)).map_err(failure)?;
                let base_url = shards.info.base_url.as_ref().filter(|url| !url.is_empty());
                let folder = base_url.and_then(|url| fetcher.upstream.folder(&self.subdir, url));
                self.in_listing(&listing, folder, freshness).await
            }
            Contents::Absent | Contents::Other => Ok(None),
        }
    }

    async fn in_listing(
        &self,
        listing: &Listing,
        folder: Option<Url>,
        freshness: Option<Freshness>,
    ) -> Result<Option<Entry>, Refusal> {
        let mut expected = listing.get(&self.file);
        if expected.is_none() && listing.is_yanked(&self.file) {
            let key = self.key(UNPATCHED);
            let unpatched = match freshness {
                Some(freshness) => Some(self.indexes.get(&key, freshness).await?),
                None => self.indexes.copy(&key).await,
            };
            if let Some(Contents::Repodata(all)) = unpatched.as_ref().map(|file| &*file.contents) {
                expected = all.get(&self.file);
            }
        }
        let url = match folder {
            Some(folder) => within(&folder, &self.file),
            None => self.indexes.fetcher.upstream.url(&self.key(&self.file)),
        };
        Ok(expected.map(|(expected, sidecar)| Entry {
            url,
            expected,
            sidecar,
        }))
    }
}
