//! One writer's turn at a channel: its edits, their history, and the index that ends them.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::history::{self, Action, Event};
use crate::index::{self, HeaderChanges, Indexed, KnownPackage, Patch, Patches, Record, State};
use crate::names::YANKED;
use crate::package::{Outcome, Package};
use crate::store::{Exclusion, Expect, Stamp, Store};

/// On what terms a package is added.
#[derive(Debug, Clone, Copy)]
pub struct Terms<'a> {
    /// For the history.
    pub who: &'a str,
    /// Whether other bytes of its name are replaced.
    pub force: bool,
    /// The channel that it is promoted from.
    pub from: Option<&'a str>,
}

/// What the index is to say of a package that is being added.
pub(super) struct Addition<'a> {
    pub key: &'a str,
    pub record: &'a Record,
    pub patch: &'a Patch,
}

/// It holds the lock, where the store has one.
pub(super) struct Change<'a> {
    store: &'a dyn Store,
    exclusion: Exclusion,
    state: State,
    events: Vec<Event>,
}

impl<'a> Change<'a> {
    pub fn begin(store: &'a dyn Store) -> Result<Self> {
        Ok(Self {
            store,
            exclusion: store.begin()?,
            state: State::load(store)?,
            events: Vec::new(),
        })
    }

    pub fn note(&mut self, who: &str, action: Action, key: &str) {
        let known = self.state.packages.get(key);
        let record = known.and_then(|known| known.record.as_ref().ok());
        self.events.push(Event {
            sha256: record.map(|record| record.sha256.clone()),
            ..Event::now(who, action, key)
        });
    }

    fn save_history(&mut self) -> Result<()> {
        history::append(self.store, std::mem::take(&mut self.events))
    }

    /// Saves the history first, so that nothing is listed or unlisted without a record.
    pub fn index(
        &mut self,
        changes: &HeaderChanges,
        leaving: &BTreeSet<String>,
    ) -> Result<Indexed> {
        self.save_history()?;
        index::run(
            self.store,
            &mut self.state,
            &self.exclusion,
            changes,
            leaving,
        )
    }

    pub fn finish(mut self) -> Result<Indexed> {
        self.index(&HeaderChanges::default(), &BTreeSet::new())
    }

    pub fn set_yanked(&self, key: &str, yanked: bool) -> Result<()> {
        let mark = format!("{key}{YANKED}");
        if yanked {
            self.store.write(&mark, b"", Expect::Anything)?;
        } else {
            self.store.delete(&mark)?;
        }
        Ok(())
    }

    pub fn upload(&mut self, package: &Package, terms: Terms) -> Result<Outcome> {
        let addition = Addition {
            key: &package.key,
            record: &package.record,
            patch: &package.patch,
        };
        let store = self.store;
        self.add(&addition, terms, &|expect| {
            store.upload(&package.key, &package.path, package.transfer, expect)
        })
    }

    /// `put` stores the bytes. The record goes into the state, so that the index need not read them.
    pub fn add(
        &mut self,
        addition: &Addition,
        terms: Terms,
        put: &dyn Fn(Expect) -> Result<Stamp>,
    ) -> Result<Outcome> {
        let &Addition { key, record, patch } = addition;
        let outcome = match self.stored_sha256(key)? {
            None => Outcome::Added,
            Some(sha256) if sha256 == record.sha256 => Outcome::Unchanged,
            Some(_) if terms.force => Outcome::Replaced,
            Some(_) => return Err(Error::Taken(key.to_owned())),
        };
        // Corrections change before the bytes, which the next index would list as they are if this writer were killed.
        let mut old_corrections = Patch::default();
        match outcome {
            Outcome::Added => self.finish_interrupted_removal(key)?,
            Outcome::Replaced => {
                self.state.arrivals.catch_up(self.store)?;
                old_corrections = self.drop_corrections(key)?;
            }
            Outcome::Unchanged => {}
        }
        self.correct(key, patch, terms.who)?;
        let expect = match outcome {
            Outcome::Unchanged => return Ok(outcome),
            Outcome::Replaced => Expect::Anything,
            Outcome::Added => Expect::Absent,
        };
        let stamp = match put(expect) {
            Ok(stamp) => stamp,
            // Someone else took the name meanwhile, perhaps with the same bytes.
            Err(Error::Raced(_))
                if outcome == Outcome::Added && self.store.stamp(key)?.is_some() =>
            {
                return self.add(addition, terms, put);
            }
            Err(error) => {
                // The old bytes stay.
                self.correct(key, &old_corrections, terms.who)?;
                return Err(error);
            }
        };
        let action = match terms.from {
            Some(_) => Action::Promoted,
            None => Action::Published,
        };
        let event = Event {
            sha256: Some(record.sha256.clone()),
            from: terms.from.map(str::to_owned),
            ..Event::now(terms.who, action, key)
        };
        let mut record = record.clone();
        record.set_indexed_at(event.time.as_millisecond());
        let record = Ok(record);
        self.state
            .packages
            .insert(key.to_owned(), KnownPackage { stamp, record });
        self.events.push(event);
        Ok(outcome)
    }

    /// Hashes the file at `key` only if the state does not know it.
    fn stored_sha256(&self, key: &str) -> Result<Option<String>> {
        let Some(stamp) = self.store.stamp(key)? else {
            return Ok(None);
        };
        if let Some(record) = self.state.record(key, &stamp) {
            return Ok(Some(record.sha256.clone()));
        }
        Ok(Some(repack_package::sha256_of(
            self.store.local(key)?.path(),
        )?))
    }

    pub fn correct(&mut self, key: &str, patch: &Patch, who: &str) -> Result<()> {
        let (subdir, file) = key.split_once('/').unwrap_or_default();
        if patch.is_empty() || !Patches::load(self.store, subdir)?.correct(file, patch) {
            return Ok(());
        }
        // The history comes first, since it alone tells our corrections from those written by hand.
        self.note(who, Action::Corrected, key);
        self.save_history()?;
        self.edit_patches(subdir, |patches| patches.correct(file, patch))
    }

    /// For a package whose file has been deleted. The mark goes last, to show that something is left to do.
    pub fn finish_removal(&self, key: &str) -> Result<()> {
        self.drop_corrections(key)?;
        self.set_yanked(key, false)
    }

    /// Keeps a new package from inheriting what a killed removal left under its name.
    pub fn finish_interrupted_removal(&mut self, key: &str) -> Result<()> {
        let has_mark = self.store.stamp(&format!("{key}{YANKED}"))?.is_some();
        if has_mark && self.store.stamp(key)?.is_none() {
            self.state.arrivals.catch_up(self.store)?;
            self.finish_removal(key)?;
        }
        Ok(())
    }

    /// Gives those that it dropped. The state must have caught up with the history.
    ///
    /// Instructions for a name that we never corrected were written by hand, and stay.
    fn drop_corrections(&self, key: &str) -> Result<Patch> {
        let mut dropped = Patch::default();
        if self.state.arrivals.was_corrected(key) {
            let (subdir, file) = key.split_once('/').unwrap_or_default();
            self.edit_patches(subdir, |patches| {
                dropped = patches.take(file);
                !dropped.is_empty()
            })?;
        }
        Ok(dropped)
    }

    /// `edit` says whether it changed anything. It starts over when another writer changes the file meanwhile.
    fn edit_patches(&self, subdir: &str, mut edit: impl FnMut(&mut Patches) -> bool) -> Result<()> {
        let instructions = Patches::key(subdir);
        loop {
            let seen = self.store.stamp(&instructions)?;
            let mut patches = Patches::load(self.store, subdir)?;
            if !edit(&mut patches) {
                return Ok(());
            }
            let bytes = serde_json::to_vec_pretty(&patches).map_err(std::io::Error::from)?;
            match self
                .store
                .write(&instructions, &bytes, Expect::seen(seen.as_ref()))
            {
                Ok(_) => return Ok(()),
                Err(Error::Raced(_)) if self.store.stamp(&instructions)? != seen => {}
                Err(error) => return Err(error),
            }
        }
    }
}
