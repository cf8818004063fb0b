//! One index run: look at the channel, read the new packages, and update the derived files.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::adopt::adopt;
use super::header::HeaderChanges;
use super::listed::Listed;
use super::patches::Patches;
use super::record::Record;
use super::sidecars::{self, Sidecars};
use super::snapshot::Snapshot;
use super::state::{EncodedPackages, KnownPackage, State};
use super::update::{self, Displaced};
use crate::entry::REVOKED_DEPENDENCY;
use crate::error::{Error, Result};
use crate::history::Arrivals;
use crate::store::{Exclusion, Lease, Stamp, Store};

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
    /// The keys of the packages that are left out, each with the cause.
    pub rejected: Vec<(String, String)>,
    pub displaced: Vec<Displaced>,
    sidecar_warnings: Vec<String>,
}

impl Indexed {
    /// What the user should hear of, other than the rejected packages.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let displaced = self.displaced.iter().map(|Displaced { key, kept_as }| {
            format!("{key} was not as repack had left it, so a copy is kept as {kept_as}")
        });
        displaced.chain(self.sidecar_warnings.clone())
    }

    /// For a command whose own packages are not at fault.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let rejected = self.rejected.iter();
        rejected
            .map(|(key, cause)| format!("{key} is left out of the index: {cause}"))
            .chain(self.notes())
    }
}

/// Without a lock, a run repeats until it finds nothing left to do, so the last writer sees every change.
///
/// The packages at the keys in `leaving` are taken to be gone. `seen` is a snapshot that the lock has kept true.
pub(crate) fn run(
    store: &dyn Store,
    state: &mut State,
    exclusion: &Exclusion,
    changes: &HeaderChanges,
    leaving: &BTreeSet<String>,
    mut seen: Option<Snapshot>,
) -> Result<Indexed> {
    let is_locked = matches!(exclusion, Exclusion::Lock { .. });
    let lease = (!is_locked).then(|| Lease::take(store)).transpose()?;
    if lease.is_some() {
        state.reload(store)?;
    }
    let start = Instant::now();
    let mut indexed = Indexed::default();
    let mut is_dirty = false;
    let mut encoded = None;
    for round in 1..=MAX_ROUNDS {
        let mut snapshot = match seen.take() {
            Some(snapshot) => snapshot,
            None if is_locked => Snapshot::take(store)?,
            None => Snapshot::take_unlocked(store)?,
        };
        snapshot.inputs.retain(|key, _| !leaving.contains(key));
        let forgotten = state.forget_changed(&snapshot.inputs);
        let read = read_new_packages(store, &snapshot, state)?;
        indexed.read += read;
        is_dirty |= forgotten > 0 || read > 0;
        is_dirty |= state.arrivals.catch_up(store)?;
        let sha256_of = |key: &str| {
            Some(
                state
                    .packages
                    .get(key)?
                    .record
                    .as_ref()
                    .ok()?
                    .sha256
                    .as_str(),
            )
        };
        is_dirty |= state.sidecars.catch_up(store, &snapshot, sha256_of)?;
        sidecars::delete_orphaned_copies(store, &snapshot)?;
        adopt(
            store,
            &snapshot,
            state,
            jiff::Timestamp::now().as_millisecond(),
        )?;
        for (subdir, header) in &mut state.headers {
            changes.apply(subdir, header)?;
        }

        let listed = list(
            store,
            &snapshot,
            &state.packages,
            &state.arrivals,
            &state.sidecars,
        )?;
        indexed.packages = listed.len();
        let update = || {
            update::run(
                store,
                &snapshot,
                &listed,
                &state.headers,
                &state.arrivals,
                &mut state.derived,
                &mut state.retired,
            )
        };
        // With a lock, there is only this round.
        let encode = || (is_locked && is_dirty).then(|| EncodedPackages::new(&state.packages));
        let (updated, early) = rayon::join(update, encode);
        encoded = early.transpose()?;
        match updated {
            Ok(updated) => {
                indexed.written += updated.written;
                indexed.displaced.extend(updated.displaced);
                is_dirty |= updated.written > 0 || updated.has_retired;
                // Running out of rounds here is no failure: this round has listed our changes,
                // and each writer whose changes keep coming ends with an index of its own.
                if is_locked || updated.written == 0 {
                    break;
                }
            }
            Err(Error::Raced(_)) if round < MAX_ROUNDS => {
                back_off(round);
                state.reload(store)?;
            }
            Err(error) => return Err(error),
        }
    }
    if is_dirty {
        state.save(encoded, store)?;
    }
    for (key, known) in &state.packages {
        if let Err(cause) = &known.record {
            indexed.rejected.push((key.clone(), cause.clone()));
        }
    }
    indexed.sidecar_warnings.extend(state.sidecars.warnings());
    tracing::debug!(
        "index of {} packages: read {}, wrote {} files, took {} ms",
        indexed.packages,
        indexed.read,
        indexed.written,
        start.elapsed().as_millis()
    );
    Ok(indexed)
}

/// The wait is random, so that writers that collided do not collide again.
fn back_off(round: u32) {
    let limit = 50 * u64::from(round);
    let milliseconds = getrandom::u64().unwrap_or(0) % limit;
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// Adds to `state` the packages that it lacks, and counts them.
pub(super) fn read_new_packages(
    store: &dyn Store,
    snapshot: &Snapshot,
    state: &mut State,
) -> Result<usize> {
    // The state has no other packages than the snapshot, and has them in the same order.
    let mut known = state.packages.keys().peekable();
    let unread = Vec::from_iter(
        snapshot
            .packages()
            .filter(|(key, _)| known.next_if_eq(key).is_none()),
    );
    let read = unread
        .into_par_iter()
        .map(|(key, stamp)| Ok((key.clone(), read_package(store, key, stamp)?)))
        .collect::<Result<Vec<_>>>()?;
    let count = read.len();
    state.packages.extend(read);
    Ok(count)
}

/// A bad package is remembered with its cause, so that no later run reads it again.
fn read_package(store: &dyn Store, key: &str, stamp: &Stamp) -> Result<KnownPackage> {
    let (subdir, file) = key.split_once('/').unwrap_or_default();
    let record = match Record::read(store.local(key)?.path(), subdir, file) {
        Ok(record) => Ok(record),
        Err(Error::BadPackage { cause, .. }) => Err(cause),
        Err(error) => return Err(error),
    };
    Ok(KnownPackage {
        stamp: stamp.clone(),
        record,
    })
}

/// The good packages, in the order of their keys.
pub(super) fn list<'a>(
    store: &dyn Store,
    snapshot: &Snapshot,
    packages: &'a BTreeMap<String, KnownPackage>,
    arrivals: &'a Arrivals,
    sidecars: &'a Sidecars,
) -> Result<Vec<Listed<'a>>> {
    let mut patches = BTreeMap::new();
    for subdir in &snapshot.subdirs {
        if snapshot.is_patched(subdir) {
            patches.insert(subdir.as_str(), Patches::load(store, subdir)?);
        }
    }
    let mut listed = Vec::with_capacity(packages.len());
    for (key, known) in packages {
        let Ok(record) = &known.record else { continue };
        let (subdir, file) = key.split_once('/').unwrap_or_default();
        let sidecar = sidecars.of(key);
        let fields = match sidecar {
            Some(sidecar) => format!(
                r#"{{"attestations_sha256":"{}",{}"#,
                sidecar.sha256,
                &record.fields[1..]
            )
            .into(),
            None => Cow::Borrowed(record.fields.as_str()),
        };
        let mut package = Listed {
            subdir,
            file,
            record,
            unpatched_fields: fields.clone(),
            fields,
            sidecar,
            run_exports: Cow::Borrowed(&record.run_exports),
            arrival: arrivals.of(key, &record.sha256),
            is_removed: snapshot.is_yanked(key),
            is_revoked: false,
            review: None,
            recency: OnceLock::new(),
        };
        if let Some(patches) = patches.get(subdir) {
            patches.check_identity(subdir, file, &record.fields)?;
            if let Cow::Owned(patched) = patches.apply(file, &package.unpatched_fields) {
                package.fields = patched.into();
            }
            if let Some(corrected) = patches.run_exports(file) {
                package.run_exports = corrected.into();
            }
            package.is_removed |= patches.removes(file);
            package.is_revoked = package.fields.contains(REVOKED_DEPENDENCY);
        }
        listed.push(package);
    }
    Ok(listed)
}
