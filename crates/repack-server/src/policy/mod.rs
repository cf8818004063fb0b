//! Serving a channel, own or proxied, without what its policy denies.

mod first_seen;
mod judged;
mod origin;
mod pages;
mod shards;
mod verdicts;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use rattler_digest::{Sha256, parse_digest_from_hex};
use repack_channel::names::{
    CHANNELDATA, CONTENTS, FRONT_PAGE, PAGES, PATCHES, REPODATA, REPODATA_ZST, RUN_EXPORTS,
    SHARD_INDEX, SHARD_SUFFIX, UNPATCHED, is_package, is_subdir, parse_sidecar,
};
use repack_channel::{Channel, StoredFile};
use repack_policy::{Candidate, Policy};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::proxy::Checksum;
use crate::refusal::Refusal;
pub use first_seen::own_date;
use judged::{Judged, Slot};
pub(crate) use origin::Origin;
use origin::{Listing, reader_of};
use pages::{JudgedSubdirs, Pages};

/// One channel's policy, with all that has been worked out from it. A reload starts a new one.
pub(crate) struct Filter {
    pub policy: Arc<Policy>,
    slots: Mutex<HashMap<(String, Listing), Arc<Slot>>>,
    pages: tokio::sync::Mutex<Pages>,
}

/// It names each package's newest version, which would take every subdir to judge. So it is served without packages.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ChannelData {
    channeldata_version: u32,
    #[serde(skip_deserializing)]
    packages: HashMap<String, ()>,
    subdirs: Vec<String>,
}

impl ChannelData {
    async fn of(origin: Origin<'_>) -> Result<Option<Self>, Refusal> {
        let read = |file| {
            block_in_place(|| serde_json::from_reader(std::io::BufReader::new(reader_of(file))))
        };
        Ok(origin
            .open(CHANNELDATA)
            .await?
            .map(read)
            .transpose()
            .map_err(std::io::Error::from)?)
    }
}

impl Filter {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            slots: Default::default(),
            pages: Default::default(),
        }
    }

    /// For a package that is about to enter the channel, or to leave it for another.
    pub fn admit(&self, candidate: &Candidate) -> Result<(), Refusal> {
        self.policy.judge(candidate).map_or(Ok(()), |denial| {
            Err(Refusal::denied(&candidate.entry.key, &denial))
        })
    }

    /// `key` is that of a channel's public file.
    pub async fn open(&self, origin: Origin<'_>, key: &str) -> Result<StoredFile, Refusal> {
        let found = match (&key.split('/').collect::<Vec<_>>()[..], origin) {
            ([FRONT_PAGE] | [PAGES, _], Origin::Own(channel)) => self.page(channel, key).await?,
            ([CHANNELDATA], _) => {
                let json = ChannelData::of(origin)
                    .await?
                    .map(|data| serde_json::to_vec(&data));
                json.transpose()
                    .map_err(std::io::Error::from)?
                    .map(StoredFile::in_memory)
            }
            (["notices.json"], _) => origin.open(key).await?,
            ([subdir, "shards", shard], _) => self.shard(origin, subdir, shard).await?,
            ([subdir, file], _) if is_package(file) => self.package(origin, subdir, file).await?,
            ([subdir, file], _) if let Some((package, _)) = parse_sidecar(file) => {
                match self.allowed(origin, subdir, package).await? {
                    Some(_) => origin.open(key).await?,
                    None => None,
                }
            }
            ([subdir, form], _) if is_subdir(subdir) => self.index(origin, subdir, form).await?,
            _ => None,
        };
        found.ok_or_else(Refusal::not_found)
    }

    fn slot(&self, subdir: &str, listing: Listing) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        slots
            .entry((subdir.to_owned(), listing))
            .or_default()
            .clone()
    }

    async fn judged(
        &self,
        origin: Origin<'_>,
        subdir: &str,
        listing: Listing,
    ) -> Result<Option<Arc<Judged>>, Refusal> {
        Box::pin(
            self.slot(subdir, listing)
                .current(&self.policy, origin, subdir, listing),
        )
        .await
    }

    async fn index(
        &self,
        origin: Origin<'_>,
        subdir: &str,
        form: &str,
    ) -> Result<Option<StoredFile>, Refusal> {
        let key = &format!("{subdir}/{form}");
        let Some(live) = self.judged(origin, subdir, Listing::Live).await? else {
            return Ok(None);
        };
        Ok(match form {
            REPODATA | REPODATA_ZST => Some(live.repodata(key, None).await?),
            SHARD_INDEX => Some(live.shards().await?.index.to_send()),
            UNPATCHED => match self.judged(origin, subdir, Listing::Unpatched).await? {
                Some(unpatched) => Some(unpatched.repodata(key, Some(&live)).await?),
                None => None,
            },
            RUN_EXPORTS | CONTENTS | PATCHES => match origin.open(key).await? {
                Some(file) => Some(live.companion(origin, key, file).await?),
                None => None,
            },
            _ => None,
        })
    }

    async fn shard(
        &self,
        origin: Origin<'_>,
        subdir: &str,
        file: &str,
    ) -> Result<Option<StoredFile>, Refusal> {
        let Some(sha256) = file
            .strip_suffix(SHARD_SUFFIX)
            .and_then(parse_digest_from_hex::<Sha256>)
        else {
            return Ok(None);
        };
        for shards in self.slot(subdir, Listing::Live).known_shards() {
            if let Some(bytes) = block_in_place(|| shards.get(&sha256))? {
                return Ok(Some(StoredFile::in_memory(bytes)));
            }
        }
        let Some(live) = self.judged(origin, subdir, Listing::Live).await? else {
            return Ok(None);
        };
        let shards = live.shards().await?;
        Ok(block_in_place(|| shards.get(&sha256))?.map(StoredFile::in_memory))
    }

    /// The checksum of the bytes that the policy allows under that name. A file that no index lists has not been judged.
    async fn allowed(
        &self,
        origin: Origin<'_>,
        subdir: &str,
        file: &str,
    ) -> Result<Option<Checksum>, Refusal> {
        for listing in [Listing::Live, Listing::Unpatched] {
            // A large upstream's unpatched index has hundreds of megabytes.
            if let (Listing::Unpatched, Origin::Proxied(proxy)) = (listing, origin)
                && !proxy.is_yanked(subdir, file).await
            {
                break;
            }
            let judged = self.judged(origin, subdir, listing).await?;
            if let Some(verdict) = judged.as_ref().and_then(|judged| judged.verdicts.of(file)) {
                return match &verdict.denial {
                    Some(denial) => Err(Refusal::denied(&format!("{subdir}/{file}"), denial)),
                    None => Ok(verdict.checksum),
                };
            }
        }
        Ok(None)
    }

    async fn package(
        &self,
        origin: Origin<'_>,
        subdir: &str,
        file: &str,
    ) -> Result<Option<StoredFile>, Refusal> {
        let Origin::Proxied(proxy) = origin else {
            return match self.allowed(origin, subdir, file).await? {
                Some(_) => origin.open(&format!("{subdir}/{file}")).await,
                None => Ok(None),
            };
        };
        // An install need not wait while a changed index is judged, if its files are the very ones that were allowed.
        let last = self.slot(subdir, Listing::Live).last();
        let verdict = last.as_ref().and_then(|judged| judged.verdicts.of(file));
        if let Some(checksum) = verdict
            .filter(|verdict| verdict.denial.is_none())
            .and_then(|verdict| verdict.checksum)
            && let Some(opened) = proxy.open_pinned(subdir, file, checksum).await?
        {
            return Ok(Some(opened));
        }
        match self.allowed(origin, subdir, file).await? {
            Some(checksum) => proxy.open_pinned(subdir, file, checksum).await,
            None => Ok(None),
        }
    }

    async fn page(&self, channel: &Channel, key: &str) -> Result<Option<StoredFile>, Refusal> {
        let origin = Origin::Own(channel);
        let mut subdirs = JudgedSubdirs::new();
        for subdir in ChannelData::of(origin)
            .await?
            .unwrap_or_default()
            .subdirs
            .into_iter()
            .filter(|subdir| is_subdir(subdir))
        {
            for listing in [Listing::Live, Listing::Unpatched] {
                let judged = self.judged(origin, &subdir, listing).await?;
                subdirs.entry(subdir.clone()).or_default().extend(judged);
            }
        }
        let page = self
            .pages
            .lock()
            .await
            .get(channel, key, &self.policy, &subdirs)?;
        match page {
            Some(page) => Ok(Some(StoredFile::in_memory(page))),
            None => origin.open(key).await,
        }
    }
}
