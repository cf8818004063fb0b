//! Checking a channel against nothing but its packages. It changes nothing and trusts no record.

use std::collections::BTreeMap;

use rattler_conda_types::{Shard, ShardedRepodata};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::channel::{Channel, Package};
use crate::error::{Error, Result};
use crate::index::{Patches, Snapshot, object};
use crate::names::{REPODATA, REPODATA_ZST, SHARD_INDEX, YANKED, shard_key};

/// What a check of a whole channel found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verified {
    /// The number of packages checked.
    pub packages: usize,
    /// Each names a file and what is wrong with it.
    pub faults: Vec<String>,
}

#[derive(Deserialize)]
struct Repodata {
    #[serde(default)]
    packages: BTreeMap<String, Map<String, Value>>,
    #[serde(default, rename = "packages.conda")]
    conda_packages: BTreeMap<String, Map<String, Value>>,
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(&zstd::decode_all(bytes).ok()?).ok()
}

impl Channel {
    /// Re-hashes every package and every file in it, and compares each form of the index with them.
    pub fn verify(&self) -> Result<Verified> {
        let snapshot = Snapshot::take(&*self.store, true)?;
        let mut verified = Verified {
            packages: snapshot.packages().count(),
            faults: Vec::new(),
        };
        for subdir in &snapshot.subdirs {
            let bytes = self
                .store
                .read(&format!("{subdir}/{REPODATA}"))?
                .unwrap_or_default();
            let Ok(Repodata {
                packages: mut listed,
                conda_packages,
            }) = serde_json::from_slice(&bytes)
            else {
                verified
                    .faults
                    .push(format!("{subdir}/{REPODATA}: it is missing or invalid"));
                continue;
            };
            listed.extend(conda_packages);
            let compressed = self.store.read(&format!("{subdir}/{REPODATA_ZST}"))?;
            if compressed
                .is_some_and(|compressed| zstd::decode_all(&compressed[..]).ok() != Some(bytes))
            {
                verified.faults.push(format!(
                    "{subdir}/{REPODATA_ZST}: it differs from {REPODATA}"
                ));
            }
            verified.faults.extend(self.shard_fault(subdir, &listed)?);
            let patches = Patches::load(&*self.store, subdir)?;
            for (key, file) in snapshot
                .packages()
                .filter_map(|(key, _)| Some((key, key.strip_prefix(subdir)?.strip_prefix('/')?)))
            {
                let is_hidden = patches.removes(file)
                    || snapshot.inputs.contains_key(&format!("{key}{YANKED}"));
                let fault = match (
                    Package::read(
                        self.store.local(key)?.path(),
                        file,
                        repack_package::verify,
                        false,
                    ),
                    listed.remove(file),
                ) {
                    (Err(Error::BadPackage { cause, .. }), _) => Some(cause),
                    (Err(error), _) => return Err(error),
                    (Ok(_), None) => (!is_hidden).then(|| "it is not in the index".into()),
                    (Ok(_), Some(_)) if is_hidden => {
                        Some("it is yanked, but still in the index".into())
                    }
                    (Ok(package), Some(entry)) => {
                        let actual = object(&patches.apply(file, &package.record.fields));
                        let wrong: Vec<_> = actual
                            .iter()
                            .filter(|(field, value)| entry.get(*field) != Some(value))
                            .map(|(field, _)| field.as_str())
                            .collect();
                        (!wrong.is_empty())
                            .then(|| format!("the index has the wrong {}", wrong.join(", ")))
                    }
                };
                verified
                    .faults
                    .extend(fault.map(|fault| format!("{key}: {fault}")));
            }
            verified.faults.extend(listed.keys().map(|file| {
                format!("{subdir}/{file}: it is in the index, but not in the channel")
            }));
        }
        Ok(verified)
    }

    fn shard_fault(
        &self,
        subdir: &str,
        listed: &BTreeMap<String, Map<String, Value>>,
    ) -> Result<Option<String>> {
        let key = format!("{subdir}/{SHARD_INDEX}");
        let Some(bytes) = self.store.read(&key)? else {
            return Ok(None);
        };
        let Some(index) = unpack::<ShardedRepodata>(&bytes) else {
            return Ok(Some(format!("{key}: it is invalid")));
        };
        let mut sharded = BTreeMap::new();
        for sha256 in index.shards.values() {
            let key = shard_key(subdir, &hex::encode(sha256));
            let bytes = self
                .store
                .read(&key)?
                .filter(|bytes| Sha256::digest(bytes)[..] == sha256[..]);
            let Some(shard) = bytes.and_then(|bytes| unpack::<Shard>(&bytes)) else {
                return Ok(Some(format!("{key}: it is missing or damaged")));
            };
            sharded.extend(
                shard
                    .packages
                    .iter()
                    .chain(&shard.conda_packages)
                    .map(|(file, record)| (file.to_string(), record.sha256.map(hex::encode))),
            );
        }
        let expected = listed.iter().map(|(file, entry)| {
            (
                file.clone(),
                entry
                    .get("sha256")
                    .and_then(Value::as_str)
                    .map(str::to_owned),
            )
        });
        Ok((!expected.eq(sharded)).then(|| format!("{key}: its shards differ from {REPODATA}")))
    }
}
