//! One writer's turn at a channel: its edits, their history, and the index that ends them.
//!
//! A package's bytes, corrections, yank, signatures and history are separate files. So each edit is first written down as an
//! [`Intent`], which is deleted once the history has it, and every turn starts by completing what others left.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::corrections::Corrections;
use crate::error::Result;
use crate::history::{self, Action, Event};
use crate::index::{self, HeaderChanges, Indexed, Patch, Patches, Snapshot, State};
use crate::names::{YANKED, sidecar_key};
use crate::pending::{self, Effect, Intent};
use crate::sidecar;
use crate::store::{Exclusion, Expect, Store};
use crate::trash::{self, Trashed};

/// No upload takes that long.
const UPLOAD_PATIENCE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// It holds the lock, where the store has one.
pub(super) struct Change<'a> {
    pub store: &'a dyn Store,
    exclusion: Exclusion,
    pub state: State,
    /// The corrections for bytes that are yet to come, by their intent's key.
    pub awaited: BTreeMap<String, Patch>,
    /// What the history lacks, and the keys of the intents that stand for it meanwhile.
    events: Vec<Event>,
    completed: BTreeSet<String>,
    /// Those intents stand for these too.
    corrections: Corrections,
}

impl<'a> Change<'a> {
    pub fn begin(store: &'a dyn Store) -> Result<Self> {
        let exclusion = store.begin()?;
        let mut change = Self::new(store, exclusion, State::load(store)?);
        change.resume()?;
        Ok(change)
    }

    /// A whole turn without edits. Under a lock, it can look at the files while it loads the state.
    pub fn only_index(store: &'a dyn Store, changes: &HeaderChanges) -> Result<Indexed> {
        let exclusion = store.begin()?;
        let is_locked = matches!(exclusion, Exclusion::Lock { .. });
        let (state, seen) = rayon::join(
            || State::load(store),
            || is_locked.then(|| Snapshot::take(store)),
        );
        let mut change = Self::new(store, exclusion, state?);
        let had_intents = change.resume()?;
        change.end(changes, seen.filter(|_| !had_intents).transpose()?)
    }

    fn new(store: &'a dyn Store, exclusion: Exclusion, state: State) -> Self {
        Self {
            store,
            exclusion,
            state,
            awaited: BTreeMap::new(),
            events: Vec::new(),
            completed: BTreeSet::new(),
            corrections: Corrections::default(),
        }
    }

    pub fn is_locked(&self) -> bool {
        matches!(self.exclusion, Exclusion::Lock { .. })
    }

    /// Without a lock, the intents may be those of writers that are still at work. Says whether there were any.
    fn resume(&mut self) -> Result<bool> {
        let pending = pending::read(self.store)?;
        let had_intents = !pending.intents.is_empty();
        for key in &pending.damaged {
            self.store.delete(key)?;
        }
        let mut removals = Vec::new();
        for intent in pending.intents {
            let Event {
                package,
                sha256,
                time,
                ..
            } = &intent.event;
            let may_yet_come = Timestamp::now().duration_since(*time) < UPLOAD_PATIENCE;
            match &intent.effect {
                Effect::Purge | Effect::SetYanked(_) | Effect::Correct(_) => {
                    self.complete(intent)?
                }
                Effect::Add { .. } | Effect::Attest(_)
                    if self.stored_sha256(package)? == *sha256 =>
                {
                    self.complete(intent)?
                }
                Effect::Add { .. } if may_yet_come && !self.is_locked() => {}
                Effect::Await(patch) if may_yet_come => {
                    self.awaited.insert(intent.key(), patch.clone());
                }
                Effect::Remove { .. }
                    if self
                        .stored_sha256(package)?
                        .is_none_or(|stored| Some(stored) == *sha256) =>
                {
                    removals.push(intent);
                }
                _ => self.store.delete(&intent.key())?,
            }
        }
        self.complete_removals(removals)?;
        self.save_history()?;
        Ok(had_intents)
    }

    /// Does all of a saved intent but storing new bytes, which comes before.
    pub fn complete(&mut self, intent: Intent) -> Result<()> {
        let Intent { event, effect } = &intent;
        let key = &event.package;
        let sha256 = event.sha256.as_deref().unwrap_or_default();
        let in_trash = trash::key_of(key, sha256);
        match effect {
            Effect::Add {
                drops_corrections,
                corrections,
                is_yanked,
                attestations,
            } => {
                sidecar::start(self.store, key, sha256, attestations.as_ref())?;
                self.edit_corrections(key, *drops_corrections, corrections)?;
                if !corrections.is_empty() {
                    self.events.push(Event {
                        action: Action::Corrected,
                        from: None,
                        ..event.clone()
                    });
                }
                if let Some(is_yanked) = is_yanked {
                    self.mark(key, *is_yanked)?;
                }
                if event.action == Action::Restored {
                    trash::discard(self.store, &in_trash)?;
                }
            }
            Effect::Remove { drops_corrections } => {
                self.store.delete(key)?;
                // The next index deletes its hashed copies.
                self.store.delete(&sidecar_key(key, None))?;
                self.edit_corrections(key, *drops_corrections, &Patch::default())?;
                self.mark(key, false)?;
            }
            Effect::Purge => trash::discard(self.store, &in_trash)?,
            Effect::SetYanked(is_yanked) => self.mark(key, *is_yanked)?,
            Effect::Correct(patch) => self.edit_corrections(key, false, patch)?,
            Effect::Attest(attestations) => sidecar::add(self.store, key, sha256, attestations)?,
            Effect::Await(_) => return Ok(()),
        }
        self.completed.insert(intent.key());
        self.events.push(intent.event);
        Ok(())
    }

    /// Unlists the packages first, so that at no moment is one listed and missing.
    pub fn complete_removals(&mut self, removals: Vec<Intent>) -> Result<()> {
        if removals.is_empty() {
            return Ok(());
        }
        let leaving =
            BTreeSet::from_iter(removals.iter().map(|intent| intent.event.package.clone()));
        for key in &leaving {
            // Another writer's index then keeps it out of solves too.
            self.mark(key, true)?;
        }
        self.index(&HeaderChanges::default(), &leaving, None)?;
        removals
            .into_iter()
            .try_for_each(|intent| self.complete(intent))
    }

    /// For an edit that needs no bytes.
    pub fn edit(&mut self, who: &str, action: Action, key: &str, effect: Effect) -> Result<()> {
        let known = self.state.packages.get(key);
        let record = known.and_then(|known| known.record.as_ref().ok());
        let event = Event {
            sha256: record.map(|record| record.sha256.clone()),
            ..Event::now(who, action, key)
        };
        let intent = Intent { event, effect };
        self.save(&intent)?;
        self.complete(intent)
    }

    pub fn save(&mut self, intent: &Intent) -> Result<()> {
        // It takes the place of any earlier one for those bytes.
        if self.completed.contains(&intent.key()) {
            self.save_history()?;
        }
        intent.save(self.store)
    }

    pub fn save_history(&mut self) -> Result<()> {
        self.corrections.save(self.store)?;
        history::append(self.store, std::mem::take(&mut self.events))?;
        let completed = std::mem::take(&mut self.completed);
        completed.iter().try_for_each(|key| self.store.delete(key))
    }

    /// Saves the history first, so that nothing is listed without a record.
    fn index(
        &mut self,
        changes: &HeaderChanges,
        leaving: &BTreeSet<String>,
        seen: Option<Snapshot>,
    ) -> Result<Indexed> {
        self.save_history()?;
        index::run(
            self.store,
            &mut self.state,
            &self.exclusion,
            changes,
            leaving,
            seen,
        )
    }

    /// For a turn that goes on afterwards.
    pub fn update_index(&mut self) -> Result<Indexed> {
        self.index(&HeaderChanges::default(), &BTreeSet::new(), None)
    }

    pub fn finish(self) -> Result<Indexed> {
        self.end(&HeaderChanges::default(), None)
    }

    fn end(mut self, changes: &HeaderChanges, seen: Option<Snapshot>) -> Result<Indexed> {
        let indexed = self.index(changes, &BTreeSet::new(), seen);
        // Freeing a large state takes a tenth as long as an index, and nobody need wait for it.
        let state = self.state;
        rayon::spawn(|| drop(state));
        indexed
    }

    /// Hashes the file at `key` only if the state does not know it.
    pub fn stored_sha256(&self, key: &str) -> Result<Option<String>> {
        let Some(stamp) = self.store.stamp(key)? else {
            return Ok(None);
        };
        if let Some(record) = self.state.record(key, &stamp) {
            return Ok(Some(record.sha256.clone()));
        }
        Ok(Some(repack_digest::sha256_of(
            self.store.local(key)?.path(),
        )?))
    }

    /// Copies the package at `key` to the trash, with all that belongs to it.
    pub fn keep_in_trash(
        &self,
        key: &str,
        sha256: &str,
        patches: &Patches,
        who: &str,
    ) -> Result<()> {
        let trashed = Trashed {
            package: key.to_owned(),
            sha256: sha256.to_owned(),
            size: self.store.size(key)?,
            time: Timestamp::now(),
            who: who.to_owned(),
            yanked: self.is_marked(key)?,
            corrections: patches.patch_of(crate::names::file_name(key)),
        };
        trashed.keep(self.store)
    }

    /// Whether the name's corrections are ours. Those of a name that we never corrected were written by hand, and stay.
    pub fn has_corrected(&mut self, key: &str) -> Result<bool> {
        self.catch_up()?;
        Ok(self.state.arrivals.was_corrected(key))
    }

    /// Brings what the state knows of the history up to date.
    pub fn catch_up(&mut self) -> Result<()> {
        self.save_history()?;
        self.state.arrivals.catch_up(self.store)?;
        Ok(())
    }

    /// Keeps a new package from inheriting the yank and the corrections of one that was deleted by hand.
    pub fn clear_vacant_name(&mut self, key: &str) -> Result<()> {
        if self.is_marked(key)? && self.store.stamp(key)?.is_none() {
            let drops_corrections = self.has_corrected(key)?;
            self.edit_corrections(key, drops_corrections, &Patch::default())?;
            self.corrections.save(self.store)?;
            self.mark(key, false)?;
        }
        Ok(())
    }

    /// Whether `patch` would change the entry at `key`.
    pub fn lacks(&mut self, key: &str, patch: &Patch) -> Result<bool> {
        let lacks = self.corrections.lack(self.store, key, patch)?;
        self.share_corrections()?;
        Ok(lacks)
    }

    pub fn is_marked(&self, key: &str) -> Result<bool> {
        Ok(self.store.stamp(&format!("{key}{YANKED}"))?.is_some())
    }

    fn mark(&self, key: &str, is_yanked: bool) -> Result<()> {
        let mark = format!("{key}{YANKED}");
        if is_yanked {
            self.store.write(&mark, b"", Expect::Anything)?;
            return Ok(());
        }
        self.store.delete(&mark)
    }

    fn edit_corrections(&mut self, key: &str, drops_old: bool, new: &Patch) -> Result<()> {
        self.corrections.edit(self.store, key, drops_old, new)?;
        self.share_corrections()
    }

    /// Without a lock, another writer may index or correct a package at any time.
    fn share_corrections(&mut self) -> Result<()> {
        match self.is_locked() {
            true => Ok(()),
            false => self.corrections.save(self.store),
        }
    }
}
