//! Reading the published index of a folder, a bucket or any web server, without opening a package.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rattler_conda_types::{PackageRecord, Subdir};
use rattler_digest::Sha256;
use rattler_digest::digest::Digest;
use repack_signing::Attestations;
use reqwest::StatusCode;
use reqwest_middleware::ClientWithMiddleware;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::runtime::Handle;

use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::history::{self, Event};
use crate::index::{Contents, Patch, Patches, Projects, Repodata, parse_contents, parse_projects};
use crate::names::{
    CHANNELDATA, CONTENTS, HISTORY, REPODATA, REPODATA_ZST, TRASH, UNPATCHED, is_package,
    is_package_key, is_subdir, sidecar_key,
};
use crate::sidecar;
use crate::store::Store;
use crate::trash::{self, Trashed};
use crate::verify::Verified;

/// Asks a server for its index without regard to its policy. It obliges those who may write.
pub const UNFILTERED_HEADER: &str = "repack-unfiltered";
/// A server sends it with what its policy has been applied to.
pub const FILTERED_HEADER: &str = "repack-filtered";

/// Its methods block.
pub struct IndexReader(Source);

enum Source {
    Store(Arc<dyn Store>),
    Web(Web),
}

struct Web {
    client: ClientWithMiddleware,
    url: String,
    runtime: Handle,
    is_unfiltered: bool,
    was_filtered: AtomicBool,
}

#[derive(Deserialize)]
struct ChannelData {
    subdirs: Vec<String>,
}

impl Web {
    /// Hands each piece of the file to `take`. False if there is no such file.
    async fn stream(&self, key: &str, take: &mut dyn FnMut(&[u8])) -> Result<bool> {
        let mut request = self.client.get(format!("{}/{key}", self.url));
        if self.is_unfiltered {
            request = request.header(UNFILTERED_HEADER, "1");
        }
        let mut response = request.send().await.map_err(Error::no_reply)?;
        if response.headers().contains_key(FILTERED_HEADER) {
            self.was_filtered.store(true, Ordering::Relaxed);
        }
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(false),
            status if status.is_success() => {}
            status => {
                return Err(Error::unusable(
                    format!("{}/{key} answered {status}", self.url),
                    "check the URL, and give a token in ~/.netrc, or in REPACK_TOKEN if the command writes to no other server",
                ));
            }
        }
        while let Some(chunk) = response.chunk().await.map_err(Error::no_reply)? {
            take(&chunk);
        }
        Ok(true)
    }
}

impl IndexReader {
    pub(crate) fn of(store: Arc<dyn Store>) -> Self {
        Self(Source::Store(store))
    }

    /// Needs a multi-threaded tokio runtime.
    pub fn at(url: &str, client: ClientWithMiddleware) -> Self {
        Self(Source::Web(Web {
            client,
            url: url.trim_end_matches('/').to_owned(),
            runtime: Handle::current(),
            is_unfiltered: false,
            was_filtered: AtomicBool::new(false),
        }))
    }

    /// For a command that changes the channel, and so must see what a server's policy hides.
    pub fn unfiltered(mut self) -> Self {
        if let Source::Web(web) = &mut self.0 {
            web.is_unfiltered = true;
        }
        self
    }

    /// Whether a server's policy may have hidden packages from what has been read.
    pub fn was_filtered(&self) -> bool {
        matches!(&self.0, Source::Web(web) if web.was_filtered.load(Ordering::Relaxed))
    }

    fn stream(&self, key: &str, take: &mut dyn FnMut(&[u8])) -> Result<bool> {
        match &self.0 {
            Source::Store(store) => Ok(store.read(key)?.inspect(|bytes| take(bytes)).is_some()),
            Source::Web(web) => {
                tokio::task::block_in_place(|| web.runtime.block_on(web.stream(key, take)))
            }
        }
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let exists = self.stream(key, &mut |piece| bytes.extend_from_slice(piece))?;
        Ok(exists.then_some(bytes))
    }

    /// All that can be checked from afar: that each listed package is there, with its sha256.
    pub fn verify_listed(&self) -> Result<Verified> {
        let mut verified = Verified::default();
        for entry in self.entries_with_yanked()? {
            verified.faults.extend(
                self.attestations(&entry)
                    .err()
                    .map(|error| error.to_string()),
            );
            let Entry { key, record, .. } = entry;
            let mut digest = Sha256::new();
            if !self.stream(&key, &mut |piece| digest.update(piece))? {
                verified
                    .faults
                    .push(format!("{key}: it is in the index, but not in the channel"));
            } else if record.sha256 != Some(digest.finalize()) {
                verified
                    .faults
                    .push(format!("{key}: the index has the wrong sha256"));
            }
            verified.packages += 1;
        }
        Ok(verified)
    }

    /// Those that may have an index. A web server lists no folders.
    fn subdirs(&self) -> Result<BTreeSet<String>> {
        let mut subdirs = match &self.0 {
            Source::Store(store) => store.list("")?.folders,
            Source::Web(_) => {
                let bytes = self.read(CHANNELDATA)?.unwrap_or_default();
                match serde_json::from_slice::<ChannelData>(&bytes) {
                    Ok(described) => described.subdirs,
                    Err(_) => Subdir::all().map(|subdir| subdir.to_string()).collect(),
                }
            }
        };
        subdirs.push("noarch".into());
        Ok(subdirs.into_iter().filter(|name| is_subdir(name)).collect())
    }

    /// Whether there is the index that every channel must have.
    pub fn is_channel(&self) -> Result<bool> {
        Ok(match &self.0 {
            Source::Store(store) => store.stamp(&format!("noarch/{REPODATA}"))?.is_some(),
            Source::Web(_) => self.repodata("noarch")?.is_some(),
        })
    }

    /// The ways from this channel to those that its index ranks above and below it (CEP 42).
    pub fn relations(&self) -> Result<Vec<String>> {
        let bytes = self.repodata("noarch")?.unwrap_or_default();
        let index = serde_json::from_slice::<Repodata<IgnoredAny>>(&bytes);
        let header = index
            .map(|mut index| index.take_header())
            .unwrap_or_default();
        Ok(header.base.into_iter().chain(header.overrides).collect())
    }

    fn repodata(&self, subdir: &str) -> Result<Option<Vec<u8>>> {
        if matches!(self.0, Source::Web(_))
            && let Some(compressed) = self.read(&format!("{subdir}/{REPODATA_ZST}"))?
        {
            return Ok(Some(zstd::decode_all(&compressed[..])?));
        }
        self.read(&format!("{subdir}/{REPODATA}"))
    }

    /// What solves see, in the order of the keys.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut has_index = false;
        for subdir in self.subdirs()? {
            if let Some(bytes) = self.repodata(&subdir)? {
                has_index = true;
                entries.extend(parse_entries(&subdir, REPODATA, &bytes)?);
            }
        }
        if !has_index {
            return Err(Error::unusable(
                format!("there is no noarch/{REPODATA}"),
                "check the channel's path or URL, and that the token is for it; `repack index` makes an index",
            ));
        }
        Ok(entries)
    }

    /// Like [`IndexReader::entries`], for one subdir.
    pub fn entries_in(&self, subdir: &str) -> Result<Vec<Entry>> {
        self.repodata(subdir)?.map_or(Ok(Vec::new()), |bytes| {
            parse_entries(subdir, REPODATA, &bytes)
        })
    }

    /// Like [`IndexReader::entries`], followed by the yanked packages.
    pub fn entries_with_yanked(&self) -> Result<Vec<Entry>> {
        let mut entries = self.entries()?;
        let listed: BTreeSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        for subdir in self.subdirs()? {
            let Some(bytes) = self.read(&format!("{subdir}/{UNPATCHED}"))? else {
                continue;
            };
            for mut entry in parse_entries(&subdir, UNPATCHED, &bytes)? {
                if !listed.contains(&entry.key) {
                    entry.is_yanked = true;
                    entries.push(entry);
                }
            }
        }
        Ok(entries)
    }

    /// The keys of the subdir's packages that are yanked or revoked.
    pub(crate) fn withdrawn(&self, subdir: &str) -> Result<Vec<String>> {
        // Only a subdir with yanks or corrections has this form, which spares reading the others.
        let Some(bytes) = self.read(&format!("{subdir}/{UNPATCHED}"))? else {
            return Ok(Vec::new());
        };
        let listed = parse_entries(
            subdir,
            REPODATA,
            &self.repodata(subdir)?.unwrap_or_default(),
        )?;
        let live = BTreeSet::from_iter(
            listed
                .into_iter()
                .filter(Entry::is_live)
                .map(|entry| entry.key),
        );
        let keys = parse_entries(subdir, UNPATCHED, &bytes)?
            .into_iter()
            .map(|entry| entry.key);
        Ok(keys.filter(|key| !live.contains(key)).collect())
    }

    /// The corrections of the package at each of `keys`.
    pub fn patches<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Result<Vec<Patch>> {
        let mut by_subdir = BTreeMap::new();
        let mut found = Vec::new();
        for key in keys {
            let Some((subdir, file)) = key.split_once('/').filter(|_| is_package_key(key)) else {
                return Err(Error::Absent(key.clone()));
            };
            if !by_subdir.contains_key(subdir) {
                let key = Patches::key(subdir);
                let parsed = self.read(&key)?.map(|bytes| Patches::parse(&key, &bytes));
                by_subdir.insert(subdir, parsed.transpose()?.unwrap_or_default());
            }
            found.push(by_subdir[subdir].patch_of(file));
        }
        Ok(found)
    }

    /// Those that the index names for the package.
    pub fn attestations(&self, entry: &Entry) -> Result<Option<Attestations>> {
        let Some(sha256) = entry.attestations_sha256() else {
            return Ok(None);
        };
        let key = sidecar_key(&entry.key, Some(&sha256));
        match self.read(&key)? {
            Some(bytes) if repack_digest::sha256_of_bytes(&bytes) == sha256 => {
                sidecar::parse(&key, &bytes).map(Some)
            }
            _ => Err(Error::unusable(
                format!("{key}: it is missing or damaged"),
                "delete what is left of it, and run `repack index`",
            )),
        }
    }

    /// Those that lie beside the package at `key`, whatever the index says and whichever bytes they are about.
    pub fn attestations_at(&self, key: &str) -> Result<Option<Attestations>> {
        let key = sidecar_key(key, None);
        self.read(&key)?
            .map(|bytes| sidecar::parse(&key, &bytes))
            .transpose()
    }

    /// The oldest event first.
    pub fn history(&self) -> Result<Vec<Event>> {
        if let Source::Store(store) = &self.0 {
            return history::read(&**store);
        }
        let bytes = self.read(HISTORY)?.unwrap_or_default();
        serde_json::from_slice(&bytes).map_err(|_| {
            Error::unusable(
                "the server gives no history for this channel",
                "give the URL of a channel on a `repack serve` of this release, or its folder or bucket",
            )
        })
    }

    /// In the order in which they left the channel.
    pub fn trash(&self) -> Result<Vec<Trashed>> {
        if let Source::Store(store) = &self.0 {
            return trash::read(&**store, |_| true);
        }
        let bytes = self.read(TRASH)?.unwrap_or_default();
        serde_json::from_slice(&bytes).map_err(|_| {
            Error::unusable(
                "the server has no trash for this channel",
                "check the channel's name and the token, and that the server is a `repack serve` of this release",
            )
        })
    }

    /// `None` if another tool or an earlier release wrote the index.
    pub fn projects(&self, subdir: &str) -> Result<Option<Projects>> {
        let key = format!("{subdir}/{CONTENTS}");
        self.read(&key)?
            .map_or(Ok(None), |bytes| parse_projects(&key, &bytes[..]))
    }

    /// By file name. `None` if another tool or an earlier release wrote the index.
    pub fn contents(&self, subdir: &str) -> Result<Option<BTreeMap<String, Contents>>> {
        let key = format!("{subdir}/{CONTENTS}");
        let bytes = self.read(&key)?;
        bytes.map(|bytes| parse_contents(&key, &bytes)).transpose()
    }
}

/// A name that is not a package's could lead out of the subdir, and is passed over.
fn parse_entries(subdir: &str, form: &str, bytes: &[u8]) -> Result<Vec<Entry>> {
    let repodata: Repodata<PackageRecord> = serde_json::from_slice(bytes).map_err(|error| {
        Error::unusable(format!("{subdir}/{form}: {error}"), "run `repack index`")
    })?;
    let records = repodata.into_entries().into_iter();
    let entries = records
        .filter(|(file, _)| is_package(file))
        .map(|(file, record)| Entry {
            key: format!("{subdir}/{file}"),
            record,
            is_yanked: false,
        });
    Ok(entries.collect())
}
