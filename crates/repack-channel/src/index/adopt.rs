//! The facts that only the published index has: its header, and when each package was first listed (CEP 47).
//!
//! That index may be another tool's or another writer's, and it outlasts the state. So where the two may differ, it wins.

use std::collections::BTreeMap;

use memchr::memmem;
use serde::Deserialize;

use super::entries::Repodata;
use super::snapshot::Snapshot;
use super::state::State;
use crate::error::Result;
use crate::names::{REPODATA, UNPATCHED};
use crate::store::Store;

/// So many searches of an index take about as long as parsing it.
const MAX_SEARCHES: usize = 32;

#[derive(Deserialize)]
struct Entry {
    sha256: Option<String>,
    indexed_timestamp: Option<i64>,
}

/// `None` if the file is missing or damaged.
fn read(store: &dyn Store, snapshot: &Snapshot, key: &str) -> Result<Option<Repodata<Entry>>> {
    if !snapshot.others.contains_key(key) {
        return Ok(None);
    }
    Ok(store
        .read(key)?
        .and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

/// Spares parsing our own index, if it has none of the packages that lack a time. Says whether that was so.
fn time_new_packages(
    store: &dyn Store,
    snapshot: &Snapshot,
    state: &mut State,
    subdir: &str,
    now: i64,
) -> Result<bool> {
    let records = state.records_in(subdir).map(|(_, record)| record);
    let untimed = Vec::from_iter(records.filter(|record| record.indexed_at().is_none()));
    if untimed.len() > MAX_SEARCHES {
        return Ok(false);
    }
    for form in [REPODATA, UNPATCHED] {
        let key = format!("{subdir}/{form}");
        if untimed.is_empty() || !snapshot.others.contains_key(&key) {
            continue;
        }
        let text = store.read(&key)?.unwrap_or_default();
        if untimed
            .iter()
            .any(|record| memmem::find(&text, record.sha256.as_bytes()).is_some())
        {
            return Ok(false);
        }
    }
    untimed
        .into_iter()
        .for_each(|record| record.set_indexed_at(now));
    Ok(true)
}

/// Afterwards `state` has a header for each subdir, and a time for each package. `now` is in Unix milliseconds.
pub(super) fn adopt(
    store: &dyn Store,
    snapshot: &Snapshot,
    state: &mut State,
    now: i64,
) -> Result<()> {
    for subdir in &snapshot.subdirs {
        let key = format!("{subdir}/{REPODATA}");
        let ours = state.derived.get(&key).map(|derived| &derived.stamp);
        let is_ours = ours == snapshot.others.get(&key);
        if is_ours && time_new_packages(store, snapshot, state, subdir, now)? {
            continue;
        }
        let mut entries = BTreeMap::new();
        if let Some(mut published) = read(store, snapshot, &key)? {
            state
                .headers
                .insert(subdir.clone(), published.take_header());
            entries = published.into_entries();
        }
        // Only this form has the yanked packages, and the times as they were before any correction.
        let unpatched = read(store, snapshot, &format!("{subdir}/{UNPATCHED}"))?;
        for (file, entry) in unpatched.into_iter().flat_map(Repodata::into_entries) {
            if entry.indexed_timestamp.is_some() || !entries.contains_key(&file) {
                entries.insert(file, entry);
            }
        }
        for (file, record) in state.records_in(subdir) {
            let listed = entries.get(file).filter(|entry| {
                entry
                    .sha256
                    .as_ref()
                    .is_none_or(|sha256| *sha256 == record.sha256)
            });
            let stated = listed.and_then(|entry| entry.indexed_timestamp);
            // A package that was listed before there were such times must not seem new.
            let built = listed.and(record.timestamp).filter(|built| *built < now);
            record.set_indexed_at(stated.or(record.indexed_at()).or(built).unwrap_or(now));
        }
    }
    let of_noarch = state.headers.get("noarch").cloned().unwrap_or_default();
    state
        .headers
        .retain(|subdir, _| snapshot.subdirs.contains(subdir));
    for subdir in &snapshot.subdirs {
        state
            .headers
            .entry(subdir.clone())
            .or_insert_with(|| of_noarch.inherited_by(subdir));
    }
    Ok(())
}
