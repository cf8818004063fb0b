//! Writing the derived files whose inputs changed: shards first, so that no index names a missing one.

mod across_subdirs;
mod derived;
mod foreign;
mod subdir;

use std::collections::{BTreeMap, HashSet};

use super::header::Header;
use super::listed::Listed;
use super::snapshot::Snapshot;
use super::state::Derived;
use crate::error::Result;
use crate::history::Arrivals;
use crate::names;
use crate::store::Store;
use derived::Update;
pub use foreign::Displaced;
use foreign::Foreign;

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

pub(super) fn run(
    store: &dyn Store,
    snapshot: &Snapshot,
    listed: &[Listed],
    headers: &BTreeMap<String, Header>,
    arrivals: &Arrivals,
    derived: &mut BTreeMap<String, Derived>,
    retired: &mut BTreeMap<String, i64>,
) -> Result<Changes> {
    let update = Update {
        store,
        snapshot,
        headers,
        arrivals,
        before: derived,
        foreign: Foreign {
            store,
            snapshot,
            before: derived,
        },
    };
    let mut live_shards = HashSet::new();
    let by_subdir = || {
        let mut files = Vec::new();
        for subdir in &snapshot.subdirs {
            files.extend(update.subdir(subdir, listed, &mut live_shards)?);
        }
        Result::<_>::Ok(files)
    };
    // Each has stretches that one thread must do alone.
    let (of_subdirs, across) = rayon::join(by_subdir, || update.across_subdirs(listed));
    let mut files = of_subdirs?;
    files.extend(across?);

    let written = files.iter().filter(|file| file.was_written).count();
    let mut displaced = Vec::from_iter(files.iter_mut().filter_map(|file| file.displaced.take()));
    let after = BTreeMap::from_iter(files.into_iter().map(|file| (file.key, file.derived)));
    displaced.extend(delete_stale(&update, &after)?);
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

/// Deletes the pages of names that are gone, and the forms that other indexers left.
fn delete_stale(update: &Update, after: &BTreeMap<String, Derived>) -> Result<Vec<Displaced>> {
    let mut stale = Vec::new();
    for key in update.before.keys() {
        if key.starts_with(names::PAGES)
            && !after.contains_key(key)
            && !update.foreign.is_users_page(key)?
        {
            stale.push(key.clone());
        }
    }
    for subdir in &update.snapshot.subdirs {
        stale.extend(FOREIGN_FORMS.map(|form| format!("{subdir}/{form}")));
    }
    let mut displaced = Vec::new();
    for key in stale {
        if update.snapshot.others.contains_key(&key) {
            displaced.extend(update.foreign.make_way(&key, None)?);
            update.store.delete(&key)?;
        }
    }
    Ok(displaced)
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
            "projects": [],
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
                unpatched_fields: record.fields.as_str().into(),
                sidecar: None,
                review: None,
                arrival: None,
                is_removed: true,
                is_revoked: false,
                recency: Default::default(),
            }];
            let snapshot = Snapshot::take(&store).unwrap();
            let update = Update {
                store: &store,
                snapshot: &snapshot,
                headers: &headers,
                arrivals: &Arrivals::default(),
                before: &before,
                foreign: Foreign {
                    store: &store,
                    snapshot: &snapshot,
                    before: &before,
                },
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
