//! Bringing every derived file up to date with the packages, rewriting only what a change touches.

mod forms;
mod patches;
mod record;
mod snapshot;
mod state;
mod update;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use rayon::prelude::*;

pub(crate) use forms::Summary;
pub(crate) use patches::Patches;
pub(crate) use record::{Record, object};
pub(crate) use snapshot::Snapshot;
pub(crate) use state::State;

use crate::error::{Error, Result};
use crate::names::{PATCHES, YANKED};
use crate::store::Store;

const MAX_ROUNDS: u32 = 60;

/// What an index run found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Indexed {
    /// The number of good packages.
    pub packages: usize,
    /// How many packages had to be read.
    pub read: usize,
    /// How many files were written.
    pub written: usize,
    /// The packages that are left out, each with the cause.
    pub rejected: Vec<(String, String)>,
}

/// A package as the index shows it.
pub(crate) struct Listed<'a> {
    pub subdir: &'a str,
    pub file: &'a str,
    pub record: &'a Record,
    /// Its repodata entry, patched.
    pub fields: Cow<'a, str>,
    /// Whether it is hidden from solves.
    pub is_removed: bool,
}

/// Without a lock, a run repeats until it finds nothing left to do, so the last writer sees every change.
pub(crate) fn run(store: &dyn Store, state: &mut State, is_locked: bool) -> Result<Indexed> {
    let (mut indexed, mut is_dirty) = (Indexed::default(), false);
    for round in 1..=MAX_ROUNDS {
        let snapshot = Snapshot::take(store, is_locked)?;
        is_dirty |= refresh_records(store, state, &snapshot, &mut indexed)?;
        let State {
            packages,
            derived,
            retired,
        } = state;
        let patched = snapshot
            .subdirs
            .iter()
            .filter(|subdir| snapshot.inputs.contains_key(&format!("{subdir}/{PATCHES}")));
        let patches = patched
            .map(|subdir| Ok((subdir.as_str(), Patches::load(store, subdir)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let listed: Vec<_> = packages
            .iter()
            .filter_map(|(key, (_, record))| list(key, record.as_ref().ok()?, &snapshot, &patches))
            .collect();
        indexed.packages = listed.len();
        match update::run(store, &snapshot, &listed, derived, retired) {
            Ok(changes) => {
                indexed.written += changes.written;
                is_dirty |= changes.written > 0 || changes.retired;
                if is_locked || changes.written == 0 {
                    break;
                }
            }
            Err(Error::Raced(_)) if round < MAX_ROUNDS => {
                std::thread::sleep(Duration::from_millis(
                    getrandom::u64().unwrap_or(0) % (50 * u64::from(round)),
                ));
                // The winner has saved the records of its packages, which spares downloading them.
                let theirs = State::load(store)?;
                let ours = std::mem::replace(state, theirs).packages;
                state.packages.extend(ours);
            }
            Err(error) => return Err(error),
        }
    }
    if is_dirty {
        state.save(store)?;
    }
    indexed.rejected = state
        .packages
        .iter()
        .filter_map(|(key, (_, record))| Some((key.clone(), record.as_ref().err()?.clone())))
        .collect();
    Ok(indexed)
}

fn list<'a>(
    key: &'a str,
    record: &'a Record,
    snapshot: &Snapshot,
    patches: &BTreeMap<&str, Patches>,
) -> Option<Listed<'a>> {
    let (subdir, file) = key.split_once('/')?;
    let patches = patches.get(subdir);
    let is_removed = snapshot.inputs.contains_key(&format!("{key}{YANKED}"))
        || patches.is_some_and(|patches| patches.removes(file));
    let fields = patches.map_or(record.fields.as_str().into(), |patches| {
        patches.apply(file, &record.fields)
    });
    Some(Listed {
        subdir,
        file,
        record,
        fields,
        is_removed,
    })
}

/// Reads the packages that are new or changed, and forgets those that are gone. Says whether any were.
fn refresh_records(
    store: &dyn Store,
    state: &mut State,
    snapshot: &Snapshot,
    indexed: &mut Indexed,
) -> Result<bool> {
    let before = state.packages.len();
    state
        .packages
        .retain(|key, (stamp, _)| snapshot.inputs.get(key) == Some(stamp));
    let unread: Vec<_> = snapshot
        .packages()
        .filter(|(key, _)| !state.packages.contains_key(*key))
        .collect();
    let changed = state.packages.len() < before || !unread.is_empty();
    indexed.read += unread.len();
    let read = |(key, stamp): (&String, &String)| {
        let (subdir, file) = key.split_once('/').unwrap_or_default();
        let record = match Record::read(store.local(key)?.path(), subdir, file) {
            Err(Error::BadPackage { cause, .. }) => Err(cause),
            other => Ok(other?),
        };
        Ok((key.clone(), (stamp.clone(), record)))
    };
    state.packages.extend(
        unread
            .into_par_iter()
            .map(read)
            .collect::<Result<Vec<_>>>()?,
    );
    Ok(changed)
}
