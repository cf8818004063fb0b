//! Writing the derived files whose inputs changed: shards first, so that no index names a missing one.

mod across_subdirs;
mod foreign;

use std::collections::{BTreeMap, HashSet};
use std::io;

use rattler_digest::digest::Digest;
use rattler_digest::{Sha256, compute_bytes_digest};
use rayon::prelude::*;

use super::header::Header;
use super::listed::{Listed, by_name};
use super::snapshot::Snapshot;
use super::state::Derived;
use super::{contents, forms};
use crate::error::Result;
use crate::names::{self, shard_key};
use crate::store::{Expect, Store};
pub use foreign::Displaced;

/// Clients that hold an older shard index still ask for its shards.
const KEEP_RETIRED_SECONDS: i64 = 7 * 24 * 3600;
/// Forms that other indexers leave, and that clients would prefer although nothing updates them.
const FOREIGN_FORMS: [&str; 5] = [
    "repodata.json.bz2",
    "repodata.jlap",
    "current_repodata.json",
    "current_repodata.json.zst",
    "current_repodata.json.bz2",
];

pub(super) struct Changes {
    pub written: usize,
    /// Whether the list of retired shards changed.
    pub has_retired: bool,
    pub displaced: Vec<Displaced>,
}

/// A derived file that is now up to date.
struct Current {
    key: String,
    derived: Derived,
    was_written: bool,
    displaced: Option<Displaced>,
}

struct Update<'a> {
    store: &'a dyn Store,
    snapshot: &'a Snapshot,
    headers: &'a BTreeMap<String, Header>,
    /// The derived files as the last run left them.
    before: &'a BTreeMap<String, Derived>,
}

pub(super) fn run(
    store: &dyn Store,
    snapshot: &Snapshot,
    listed: &[Listed],
    headers: &BTreeMap<String, Header>,
    derived: &mut BTreeMap<String, Derived>,
    retired: &mut BTreeMap<String, i64>,
) -> Result<Changes> {
    let update = Update {
        store,
        snapshot,
        headers,
        before: derived,
    };
    let mut files = Vec::new();
    let mut live_shards = HashSet::new();
    for subdir in &snapshot.subdirs {
        files.extend(update.subdir(subdir, listed, &mut live_shards)?);
    }
    files.extend(update.across_subdirs(listed)?);

    let written = files.iter().filter(|file| file.was_written).count();
    let mut displaced = Vec::from_iter(files.iter_mut().filter_map(|file| file.displaced.take()));
    let after = BTreeMap::from_iter(files.into_iter().map(|file| (file.key, file.derived)));
    displaced.extend(update.delete_stale(&after)?);
    *derived = after;

    let still_retired = retire_shards(store, snapshot, &live_shards, retired)?;
    let has_retired = still_retired != *retired;
    *retired = still_retired;
    Ok(Changes {
        written,
        has_retired,
        displaced,
    })
}

/// Deletes the shards that have long been unused, and gives the other unused ones with their times.
fn retire_shards(
    store: &dyn Store,
    snapshot: &Snapshot,
    live_shards: &HashSet<String>,
    before: &BTreeMap<String, i64>,
) -> Result<BTreeMap<String, i64>> {
    let now = jiff::Timestamp::now().as_second();
    let mut retired = BTreeMap::new();
    for key in snapshot.others.keys() {
        if !names::is_shard_key(key) || live_shards.contains(key) {
            continue;
        }
        let since = before.get(key).copied().unwrap_or(now);
        if now - since > KEEP_RETIRED_SECONDS {
            store.delete(key)?;
        } else {
            retired.insert(key.clone(), since);
        }
    }
    Ok(retired)
}

fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update(part);
        digest.update([0]);
    }
    hex::encode(&digest.finalize()[..16])
}

/// The fields hold the package's sha256, which stands for everything else in its record.
fn fingerprint_packages(packages: &[&Listed]) -> String {
    fingerprint(packages.iter().flat_map(|package| {
        let removed = if package.is_removed { "removed" } else { "" };
        [
            package.subdir,
            package.file,
            &package.fields,
            &package.run_exports,
            removed,
        ]
    }))
}

impl Update<'_> {
    /// Calls `make` only if the file's inputs changed, or the file is no longer the one that we wrote.
    fn file(
        &self,
        key: String,
        inputs: &str,
        make: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> Result<Current> {
        let seen = self.snapshot.others.get(&key);
        if let Some(known) = self.before.get(&key)
            && known.inputs == inputs
            && seen == Some(&known.stamp)
        {
            return Ok(Current {
                key,
                derived: known.clone(),
                was_written: false,
                displaced: None,
            });
        }
        let bytes = make()?;
        let displaced = self.make_way(&key, Some(&bytes))?;
        let stamp = self.store.write(&key, &bytes, Expect::seen(seen))?;
        Ok(Current {
            key,
            derived: Derived {
                inputs: inputs.to_owned(),
                stamp,
                digest: foreign::digest_of(&bytes),
            },
            was_written: true,
            displaced,
        })
    }

    /// A shard is stored under its own hash, so writers cannot conflict over it.
    fn shard(&self, subdir: &str, name: &str, packages: &[&Listed]) -> Result<Current> {
        let key = format!("{subdir}/shards/{name}");
        let inputs = fingerprint_packages(packages);
        if let Some(known) = self.before.get(&key)
            && known.inputs == inputs
            && self.snapshot.others.get(&shard_key(subdir, &known.digest)) == Some(&known.stamp)
        {
            return Ok(Current {
                key,
                derived: known.clone(),
                was_written: false,
                displaced: None,
            });
        }
        let bytes = forms::shard(packages)?;
        let sha256 = hex::encode(compute_bytes_digest::<Sha256>(&bytes));
        let stored_as = shard_key(subdir, &sha256);
        let stamp = self.store.write(&stored_as, &bytes, Expect::Anything)?;
        Ok(Current {
            key,
            derived: Derived {
                inputs,
                stamp,
                digest: sha256,
            },
            was_written: true,
            displaced: None,
        })
    }

    /// Updates a subdir's shards and then its indexes, and adds the shards' keys to `live_shards`.
    fn subdir(
        &self,
        subdir: &str,
        listed: &[Listed],
        live_shards: &mut HashSet<String>,
    ) -> Result<Vec<Current>> {
        let packages: Vec<_> = listed
            .iter()
            .filter(|package| package.subdir == subdir)
            .collect();
        let groups = by_name(packages.iter().copied());
        let shards = groups
            .par_iter()
            .map(|(name, group)| self.shard(subdir, name, group))
            .collect::<Result<Vec<_>>>()?;
        let mut hashes = BTreeMap::new();
        for (name, shard) in groups.keys().zip(&shards) {
            let sha256 = shard.derived.digest.as_str();
            hashes.insert(*name, sha256);
            live_shards.insert(shard_key(subdir, sha256));
        }
        let mut files = self.indexes(subdir, &packages, &hashes)?;
        files.extend(shards);
        Ok(files)
    }

    /// `hashes` has the sha256 of each name's shard, and so stands for every entry that is not yanked.
    fn indexes(
        &self,
        subdir: &str,
        packages: &[&Listed],
        hashes: &BTreeMap<&str, &str>,
    ) -> Result<Vec<Current>> {
        let header = &self.headers[subdir];
        // A shard has only the name of a yanked package, while other forms describe it.
        let mut yanked: Vec<&str> = Vec::new();
        for package in packages.iter().filter(|package| package.is_removed) {
            yanked.push(&package.record.fields);
            yanked.push(&package.run_exports);
        }
        let has_yanked = !yanked.is_empty();
        let inputs = fingerprint(
            hashes
                .values()
                .copied()
                .chain(yanked)
                .chain([format!("{header:?}").as_str()]),
        );
        let mut wanted = vec![
            names::REPODATA_ZST,
            names::REPODATA,
            names::SHARD_INDEX,
            names::RUN_EXPORTS,
            names::CONTENTS,
        ];
        let unpatched = format!("{subdir}/{}", names::UNPATCHED);
        if has_yanked
            || self.snapshot.is_patched(subdir)
            || self.snapshot.others.contains_key(&unpatched)
        {
            wanted.push(names::UNPATCHED);
        }
        let make = |form| match form {
            names::REPODATA_ZST => forms::compress(&forms::repodata(subdir, header, packages)?),
            names::REPODATA => forms::repodata(subdir, header, packages),
            names::SHARD_INDEX => forms::shard_index(subdir, header, hashes),
            names::RUN_EXPORTS => Ok(forms::run_exports(subdir, packages)),
            names::CONTENTS => contents::write(packages),
            _ => forms::unpatched(subdir, header, packages),
        };
        wanted
            .into_par_iter()
            .map(|form| self.file(format!("{subdir}/{form}"), &inputs, || make(form)))
            .collect()
    }

    /// Deletes the pages of names that are gone, and the forms that other indexers left.
    fn delete_stale(&self, after: &BTreeMap<String, Derived>) -> Result<Vec<Displaced>> {
        let mut stale = Vec::new();
        for key in self.before.keys() {
            if key.starts_with(names::PAGES)
                && !after.contains_key(key)
                && !self.is_users_page(key)?
            {
                stale.push(key.clone());
            }
        }
        for subdir in &self.snapshot.subdirs {
            stale.extend(FOREIGN_FORMS.map(|form| format!("{subdir}/{form}")));
        }
        let mut displaced = Vec::new();
        for key in stale {
            if self.snapshot.others.contains_key(&key) {
                displaced.extend(self.make_way(&key, None)?);
                self.store.delete(&key)?;
            }
        }
        Ok(displaced)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::index::Record;
    use crate::index::installation::Installation;
    use crate::store::Folder;

    fn record_with(sha256: &str) -> Record {
        let record = json!({
            "name": "a",
            "version": "1",
            "build_number": 0,
            "sha256": sha256,
            "fields": format!(r#"{{"sha256":"{sha256}"}}"#),
            "run_exports": "{}",
            "about": "{}",
            "contents": "{}",
            "origin": "null",
            "gpu_targets": [],
            "installation": Installation::default(),
            "needs_v3": false,
        });
        serde_json::from_value(record).unwrap()
    }

    #[test]
    fn a_package_that_is_replaced_while_yanked_is_described_anew() {
        let root = tempfile::tempdir().unwrap();
        let store = Folder::new(root.path());
        let _lock = store.begin().unwrap();
        let headers = BTreeMap::from([("noarch".to_owned(), Header::default())]);
        let mut before = BTreeMap::new();
        for sha256 in ["0a0a", "0b0b"] {
            let record = record_with(sha256);
            let listed = [Listed {
                subdir: "noarch",
                file: "a-1-0.conda",
                record: &record,
                fields: record.fields.as_str().into(),
                run_exports: record.run_exports.as_str().into(),
                arrival: None,
                is_removed: true,
                is_revoked: false,
            }];
            let snapshot = Snapshot::take(&store).unwrap();
            let update = Update {
                store: &store,
                snapshot: &snapshot,
                headers: &headers,
                before: &before,
            };
            let files = update
                .subdir("noarch", &listed, &mut HashSet::new())
                .unwrap();
            before = BTreeMap::from_iter(files.into_iter().map(|file| (file.key, file.derived)));

            let unpatched = root.path().join("noarch").join(names::UNPATCHED);
            let unpatched = fs_err::read_to_string(unpatched).unwrap();
            assert!(unpatched.contains(sha256), "{unpatched}");
        }
    }
}
