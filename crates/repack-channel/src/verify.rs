//! Checking a channel against nothing but its packages, and reading all else that it stores. It changes nothing and trusts no record.

use std::collections::BTreeMap;

use rattler_conda_types::{Shard, ShardedRepodata};
use rattler_digest::{Sha256, Sha256Hash, compute_bytes_digest};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::error::{Error, Result};
use crate::index::{Fields, Patches, Repodata, Snapshot, State, parse_contents, parse_fields};
use crate::names::{
    CHANNELDATA, CONTENTS, PATCHES, REPODATA, REPODATA_ZST, RUN_EXPORTS, SHARD_INDEX, UNPATCHED,
    file_name, shard_key, sidecar_key,
};
use crate::package::verified_entry;
use crate::store::Store;
use crate::{history, pending, trash};

/// What a check of a whole channel found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verified {
    /// The number of packages checked.
    pub packages: usize,
    /// Each names a file and what is wrong with it.
    pub faults: Vec<String>,
}

/// The entries of `repodata.json`, by file name.
type Entries = BTreeMap<String, Fields>;

pub(crate) fn run(store: &dyn Store) -> Result<Verified> {
    let snapshot = Snapshot::take(store)?;
    let mut faults = Vec::new();
    for subdir in &snapshot.subdirs {
        let verifier = SubdirVerifier {
            store,
            snapshot: &snapshot,
            subdir,
        };
        faults.extend(verifier.faults()?);
    }
    faults.extend(history::faults(store)?);
    faults.extend(trash::faults(store)?);
    let mut damaged = pending::read(store)?.damaged;
    damaged.extend(State::damaged_key(store)?.map(str::to_owned));
    if store
        .read(CHANNELDATA)?
        .is_some_and(|bytes| serde_json::from_slice::<Fields>(&bytes).is_err())
    {
        damaged.push(CHANNELDATA.into());
    }
    faults.extend(damaged.iter().map(|key| format!("{key}: it is invalid")));
    Ok(Verified {
        packages: snapshot.packages().count(),
        faults,
    })
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(&zstd::decode_all(bytes).ok()?).ok()
}

struct SubdirVerifier<'a> {
    store: &'a dyn Store,
    snapshot: &'a Snapshot,
    subdir: &'a str,
}

impl SubdirVerifier<'_> {
    fn key(&self, file: &str) -> String {
        format!("{}/{file}", self.subdir)
    }

    fn faults(&self) -> Result<Vec<String>> {
        let key = self.key(REPODATA);
        let bytes = self.store.read(&key)?.unwrap_or_default();
        let Ok(repodata) = serde_json::from_slice::<Repodata<Fields>>(&bytes) else {
            return Ok(vec![format!("{key}: it is missing or invalid")]);
        };
        let mut entries = repodata.into_entries();

        let mut faults = Vec::new();
        faults.extend(self.compression_fault(&bytes)?);
        faults.extend(self.shard_fault(&entries)?);
        for form in [RUN_EXPORTS, UNPATCHED] {
            faults.extend(self.listing_fault(form, &entries)?);
        }
        let key = self.key(CONTENTS);
        let contents = self
            .store
            .read(&key)?
            .map(|bytes| parse_contents(&key, &bytes));
        faults.extend(
            contents
                .and_then(Result::err)
                .map(|error| error.to_string()),
        );
        let key = self.key(PATCHES);
        let patches = match self
            .store
            .read(&key)?
            .map(|bytes| Patches::parse(&key, &bytes))
        {
            None => Patches::default(),
            Some(Ok(patches)) => patches,
            // Without them, nothing says what the entries should be.
            Some(Err(error)) => return Ok([faults, vec![error.to_string()]].concat()),
        };
        let folder = self.key("");
        for (key, _) in self.snapshot.packages() {
            let Some(file) = key.strip_prefix(&folder) else {
                continue;
            };
            faults.extend(self.sidecar_fault(key, entries.get(file))?);
            if let Some(fault) = self.package_fault(key, entries.remove(file), &patches)? {
                faults.push(format!("{key}: {fault}"));
            }
        }
        for file in entries.keys() {
            let key = self.key(file);
            faults.push(format!("{key}: it is in the index, but not in the channel"));
        }
        Ok(faults)
    }

    fn compression_fault(&self, repodata: &[u8]) -> Result<Option<String>> {
        let key = self.key(REPODATA_ZST);
        let Some(compressed) = self.store.read(&key)? else {
            return Ok(None);
        };
        match zstd::decode_all(&compressed[..]) {
            Ok(bytes) if bytes == repodata => Ok(None),
            _ => Ok(Some(format!("{key}: it differs from {REPODATA}"))),
        }
    }

    /// A `form` that is laid out like `repodata.json` must list at least its `entries`.
    fn listing_fault(&self, form: &str, entries: &Entries) -> Result<Option<String>> {
        let key = self.key(form);
        let Some(bytes) = self.store.read(&key)? else {
            return Ok(None);
        };
        let Ok(listing) = serde_json::from_slice::<Repodata<IgnoredAny>>(&bytes) else {
            return Ok(Some(format!("{key}: it is invalid")));
        };
        let listed = listing.into_entries();
        let missing = entries.keys().find(|file| !listed.contains_key(*file));
        Ok(missing.map(|file| format!("{key}: it lacks {file}")))
    }

    /// The shards must list the same files as `entries`, with the same hashes.
    fn shard_fault(&self, entries: &Entries) -> Result<Option<String>> {
        let key = self.key(SHARD_INDEX);
        let Some(bytes) = self.store.read(&key)? else {
            return Ok(None);
        };
        let Some(index) = unpack::<ShardedRepodata>(&bytes) else {
            return Ok(Some(format!("{key}: it is invalid")));
        };
        let mut in_shards = BTreeMap::new();
        for sha256 in index.shards.values() {
            let key = shard_key(self.subdir, &hex::encode(sha256));
            let Some(shard) = self.read_shard(&key, sha256)? else {
                return Ok(Some(format!("{key}: it is missing or damaged")));
            };
            for (file, record) in shard.packages.iter().chain(&shard.conda_packages) {
                in_shards.insert(file.to_string(), record.sha256.map(hex::encode));
            }
            for (file, record) in shard.v3.records() {
                in_shards.insert(file.to_string(), record.sha256.map(hex::encode));
            }
        }
        let mut in_repodata = BTreeMap::new();
        for (file, entry) in entries {
            let sha256 = entry.get("sha256").and_then(|value| value.as_str());
            in_repodata.insert(file.clone(), sha256.map(str::to_owned));
        }
        if in_shards == in_repodata {
            return Ok(None);
        }
        Ok(Some(format!("{key}: its shards differ from {REPODATA}")))
    }

    fn read_shard(&self, key: &str, sha256: &Sha256Hash) -> Result<Option<Shard>> {
        match self.store.read(key)? {
            Some(bytes) if compute_bytes_digest::<Sha256>(&bytes) == *sha256 => Ok(unpack(&bytes)),
            _ => Ok(None),
        }
    }

    /// Both forms of the package's sidecar must be the one that its `entry` names.
    fn sidecar_fault(&self, package: &str, entry: Option<&Fields>) -> Result<Option<String>> {
        let Some(entry) = entry else { return Ok(None) };
        let key = sidecar_key(package, None);
        let Some(sha256) = entry
            .get("attestations_sha256")
            .and_then(|value| value.as_str())
        else {
            let fault = format!(
                "{key}: the index leaves it out; it is new, damaged, or about other bytes than the package has now"
            );
            return Ok(self.snapshot.inputs.contains_key(&key).then_some(fault));
        };
        for key in [key, sidecar_key(package, Some(sha256))] {
            if self
                .store
                .read(&key)?
                .is_none_or(|bytes| repack_digest::sha256_of_bytes(bytes) != sha256)
            {
                return Ok(Some(format!(
                    "{key}: it is missing, or is not the one that the index names"
                )));
            }
        }
        Ok(None)
    }

    /// `entry` is what `repodata.json` has for the package at `key`.
    fn package_fault(
        &self,
        key: &str,
        entry: Option<Fields>,
        patches: &Patches,
    ) -> Result<Option<String>> {
        let file = file_name(key);
        let local = self.store.local(key)?;
        let own = match verified_entry(local.path(), self.subdir, file) {
            Ok(own) => own,
            Err(Error::BadPackage { cause, .. }) => return Ok(Some(cause)),
            Err(error) => return Err(error),
        };
        let is_hidden = patches.removes(file) || self.snapshot.is_yanked(key);
        Ok(match entry {
            None if is_hidden => None,
            None => Some("it is not in the index".into()),
            Some(_) if is_hidden => Some("it is yanked, but still in the index".into()),
            Some(entry) => {
                let expected = parse_fields(&patches.apply(file, &own.fields));
                entry_fault(&entry, &expected)
            }
        })
    }
}

/// Fields that only `entry` has are no fault: other indexers add some.
fn entry_fault(entry: &Fields, expected: &Fields) -> Option<String> {
    let mut wrong = Vec::new();
    for (field, value) in expected {
        if entry.get(field) != Some(value) {
            wrong.push(field.as_str());
        }
    }
    if wrong.is_empty() {
        return None;
    }
    Some(format!("the index has the wrong {}", wrong.join(", ")))
}
