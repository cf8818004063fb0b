//! Moving packages to a channel's trash and back, and emptying that.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Channel;
use super::add::{Addition, PublishOptions};
use super::change::Change;
use crate::entry::{Entry, fingerprint};
use crate::error::{Error, Result};
use crate::history::{Action, Event};
use crate::index::Patches;
use crate::names::{file_name, is_named};
use crate::package::Outcome;
use crate::pending::{Effect, Intent};
use crate::trash::{self, Trashed};

/// What became of a package that was to be restored.
#[derive(Debug, Serialize, Deserialize)]
pub struct Restored {
    /// `SUBDIR/FILE`.
    pub package: String,
    pub outcome: Outcome,
}

/// Each in the order in which they left the channel.
type TrashByFile = BTreeMap<String, Vec<Trashed>>;

impl Channel {
    /// Unlists every `[SUBDIR/]FILE`, then moves them to the trash in order. Returns their keys.
    ///
    /// `planned_on` is the [`fingerprint`] of the index from which they were chosen. If that has changed, all stay.
    pub fn remove(
        &self,
        packages: &[String],
        planned_on: Option<&str>,
        who: &str,
    ) -> Result<Vec<String>> {
        let mut change = Change::begin(&*self.store)?;
        let plan = planned_on.map(|expected| self.confirm_plan(&mut change, expected));
        let planned_entries = plan.transpose()?;
        let folders = self.store.list("")?.folders;
        let trash = self.trash_of(packages)?;
        let mut keys = Vec::new();
        for package in packages {
            keys.push(match self.find(package, &folders) {
                // As after a removal that was killed, which this turn has begun by completing.
                Err(Error::Absent(_)) if let Some(trashed) = find_in(&trash, package)? => {
                    trashed.package.clone()
                }
                found => found?,
            });
        }
        let mut leaving = BTreeSet::new();
        keys.retain(|key| leaving.insert(key.clone()));

        let removals = change.prepare_removals(&keys, who)?;
        for intent in &removals {
            change.save(intent)?;
        }
        change.complete_removals(removals)?;
        let is_locked = change.is_locked();
        // In a bucket, another writer may have listed them as yanked meanwhile.
        change.finish()?;

        // Nor does anything keep that writer from adding what needs them.
        if let Some(mut staying) = planned_entries.filter(|_| !is_locked) {
            staying.retain(|entry| !leaving.contains(&entry.key));
            if fingerprint(&self.entries()?) != fingerprint(&staying) {
                self.restore(&Vec::from_iter(keys.into_iter().rev()), false, who)?;
                return Err(Error::Stale);
            }
        }
        Ok(keys)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        self.reader().entries_with_yanked()
    }

    fn confirm_plan(&self, change: &mut Change, expected: &str) -> Result<Vec<Entry>> {
        change.update_index()?;
        let entries = self.entries()?;
        if fingerprint(&entries) != expected {
            return Err(Error::Stale);
        }
        Ok(entries)
    }

    /// Brings back each `[SUBDIR/]FILE[#SHA256]`, with its yank and its corrections. Without a sha256, or the start of
    /// one, a name means the bytes that left last.
    pub fn restore(&self, packages: &[String], force: bool, who: &str) -> Result<Vec<Restored>> {
        let mut change = Change::begin(&*self.store)?;
        let folders = self.store.list("")?.folders;
        let trash = self.trash_of(packages)?;
        let mut restored = Vec::new();
        let mut wanted = BTreeMap::new();
        for (position, package) in packages.iter().enumerate() {
            let Some(trashed) = find_in(&trash, package)? else {
                restored.push(self.find_restored(&change, package, &folders)?);
                continue;
            };
            let stored = change.stored_sha256(&trashed.package)?;
            if !force && stored.is_some_and(|stored| stored != trashed.sha256) {
                return Err(Error::Taken(trashed.package.clone()));
            }
            if !trashed.is_intact(&*self.store)? {
                return Err(Error::bad_package(
                    &trashed.key(),
                    "it has been damaged in the trash",
                ));
            }
            wanted
                .entry(trashed.package.clone())
                .or_insert((position, trashed));
        }

        let mut wanted = Vec::from_iter(wanted.into_values());
        wanted.sort_by_key(|(position, _)| *position);
        let options = PublishOptions {
            who,
            force,
            from: None,
        };
        let added = wanted.into_iter().try_for_each(|(_, trashed)| {
            let outcome = change.add(&Addition::FromTrash(trashed), options, &|expect| {
                self.store.copy(&trashed.key(), &trashed.package, expect)
            })?;
            if outcome == Outcome::Unchanged {
                trash::discard(&*self.store, &trashed.key())?;
            }
            restored.push(Restored {
                package: trashed.package.clone(),
                outcome,
            });
            Ok(())
        });
        // Those before a failure are listed too.
        change.finish()?;
        added.map(|()| restored)
    }

    /// A repeat of a restore that was killed finds some of its packages in the channel.
    fn find_restored(&self, change: &Change, wanted: &str, folders: &[String]) -> Result<Restored> {
        let (package, sha256) = split_sha256(wanted);
        match self.find(package, folders) {
            Ok(key)
                if change
                    .stored_sha256(&key)?
                    .is_some_and(|stored| stored.starts_with(sha256)) =>
            {
                Ok(Restored {
                    package: key,
                    outcome: Outcome::Unchanged,
                })
            }
            Ok(_) | Err(Error::Absent(_)) => Err(Error::NotInTrash(wanted.to_owned())),
            Err(error) => Err(error),
        }
    }

    /// All that one of `wanted` can mean.
    fn trash_of(&self, wanted: &[String]) -> Result<TrashByFile> {
        let files = BTreeSet::from_iter(
            wanted
                .iter()
                .map(|wanted| file_name(split_sha256(wanted).0)),
        );
        let mut by_file = TrashByFile::new();
        for trashed in trash::read(&*self.store, |key| files.contains(file_name(key)))? {
            let file = file_name(&trashed.package).to_owned();
            by_file.entry(file).or_default().push(trashed);
        }
        Ok(by_file)
    }

    /// Deletes for good what went into the trash `before` that time, and gives it.
    pub fn empty_trash(&self, before: Option<Timestamp>, who: &str) -> Result<Vec<Trashed>> {
        let mut change = Change::begin(&*self.store)?;
        let mut purged = trash::read(&*self.store, |_| true)?;
        purged.retain(|trashed| before.is_none_or(|before| trashed.time < before));
        for trashed in &purged {
            let intent = Intent {
                event: Event {
                    sha256: Some(trashed.sha256.clone()),
                    ..Event::now(who, Action::Purged, &trashed.package)
                },
                effect: Effect::Purge,
            };
            change.save(&intent)?;
            change.complete(intent)?;
        }
        change.finish()?;
        Ok(purged)
    }
}

/// The second part is empty if `wanted` gives no sha256.
fn split_sha256(wanted: &str) -> (&str, &str) {
    wanted.split_once('#').unwrap_or((wanted, ""))
}

/// The last of those in `trash` that `wanted` can mean.
fn find_in<'a>(trash: &'a TrashByFile, wanted: &str) -> Result<Option<&'a Trashed>> {
    let (package, sha256) = split_sha256(wanted);
    let mut found = Vec::from_iter(trash.get(file_name(package)).into_iter().flatten().filter(
        |trashed| is_named(&trashed.package, package) && trashed.sha256.starts_with(sha256),
    ));
    let keys = BTreeSet::from_iter(found.iter().map(|trashed| trashed.package.clone()));
    if keys.len() > 1 {
        return Err(Error::ambiguous(package, &Vec::from_iter(keys)));
    }
    Ok(found.pop())
}

impl Change<'_> {
    /// Copies to the trash those of `keys` that the channel has. A failure here leaves the channel as it is.
    fn prepare_removals(&mut self, keys: &[String], who: &str) -> Result<Vec<Intent>> {
        let mut patches = BTreeMap::new();
        let mut removals = Vec::new();
        self.catch_up()?;
        for key in keys {
            let Some(sha256) = self.stored_sha256(key)? else {
                continue;
            };
            let (subdir, _) = key.split_once('/').unwrap_or_default();
            if !patches.contains_key(subdir) {
                patches.insert(subdir, Patches::load(self.store, subdir)?);
            }
            self.keep_in_trash(key, &sha256, &patches[subdir], who)?;
            removals.push(Intent {
                event: Event {
                    sha256: Some(sha256),
                    ..Event::now(who, Action::Removed, key)
                },
                effect: Effect::Remove {
                    drops_corrections: self.state.arrivals.was_corrected(key),
                },
            });
        }
        Ok(removals)
    }
}
