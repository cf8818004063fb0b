//! Putting one package into a channel, whether it is published, promoted or restored.

use repack_signing::Attestations;

use super::change::Change;
use crate::error::{Error, Result};
use crate::history::{Action, Event};
use crate::index::{KnownPackage, Patch, Patches, Record};
use crate::package::{Outcome, Package};
use crate::pending::{self, Effect, Intent};
use crate::sidecar;
use crate::store::{Expect, Stamp};
use crate::trash::Trashed;

/// How a package is added.
#[derive(Debug, Clone, Copy)]
pub struct PublishOptions<'a> {
    /// For the history.
    pub who: &'a str,
    /// Whether other bytes of its name are replaced.
    pub force: bool,
    /// The channel that it is promoted from.
    pub from: Option<&'a str>,
}

pub(super) enum Addition<'a> {
    /// The record goes into the state, so that the index need not read the bytes.
    New {
        key: &'a str,
        record: &'a Record,
        patch: &'a Patch,
        attestations: Option<&'a Attestations>,
    },
    FromTrash(&'a Trashed),
}

impl Addition<'_> {
    fn key_sha256_and_patch(&self) -> (&str, &str, &Patch) {
        match self {
            Self::New {
                key, record, patch, ..
            } => (key, &record.sha256, patch),
            Self::FromTrash(trashed) => (&trashed.package, &trashed.sha256, &trashed.corrections),
        }
    }
}

impl Change<'_> {
    pub fn upload(&mut self, package: &Package, options: PublishOptions) -> Result<Outcome> {
        let key = &package.key;
        let awaited = self
            .awaited
            .remove(&pending::key_of(key, Some(package.sha256())));
        let addition = Addition::New {
            key,
            record: &package.record,
            patch: awaited.as_ref().unwrap_or(&package.patch),
            attestations: package.attestations.as_ref(),
        };
        let store = self.store;
        self.add(&addition, options, &|expect| {
            store.upload(key, &package.path, package.transfer, expect)
        })
    }

    /// `put` stores the bytes. Until it has, nothing about the name changes.
    pub fn add(
        &mut self,
        addition: &Addition,
        options: PublishOptions,
        put: &dyn Fn(Expect) -> Result<Stamp>,
    ) -> Result<Outcome> {
        let (key, sha256, patch) = addition.key_sha256_and_patch();
        let attestations = match addition {
            Addition::New { attestations, .. } => attestations.cloned(),
            Addition::FromTrash(trashed) => sidecar::read(self.store, &trashed.key(), sha256)?,
        };
        let (outcome, expect, drops_corrections) = match self.stored_sha256(key)? {
            None => {
                self.clear_vacant_name(key)?;
                (Outcome::Added, Expect::Absent, false)
            }
            Some(stored) if stored == sha256 => {
                self.correct(key, patch, options.who)?;
                if let Some(attestations) = &attestations {
                    self.attest(key, sha256, attestations, options.who)?;
                }
                return Ok(Outcome::Unchanged);
            }
            Some(stored) if options.force => {
                let (subdir, _) = key.split_once('/').unwrap_or_default();
                // This also writes the turn's corrections, which the trash must have.
                let drops_corrections = self.has_corrected(key)?;
                self.keep_in_trash(
                    key,
                    &stored,
                    &Patches::load(self.store, subdir)?,
                    options.who,
                )?;
                (Outcome::Replaced, Expect::Anything, drops_corrections)
            }
            Some(_) => return Err(Error::Taken(key.to_owned())),
        };
        let (action, is_yanked) = match (addition, options.from) {
            (Addition::FromTrash(trashed), _) => (Action::Restored, Some(trashed.yanked)),
            (Addition::New { .. }, Some(_)) => (Action::Promoted, None),
            (Addition::New { .. }, None) => (Action::Published, None),
        };
        let is_corrected = drops_corrections || self.lacks(key, patch)?;
        let intent = Intent {
            event: Event {
                sha256: Some(sha256.to_owned()),
                from: options.from.map(str::to_owned),
                ..Event::now(options.who, action, key)
            },
            effect: Effect::Add {
                drops_corrections,
                corrections: if is_corrected {
                    patch.clone()
                } else {
                    Patch::default()
                },
                is_yanked,
                attestations,
            },
        };
        self.save(&intent)?;
        let stamp = match put(expect) {
            Ok(stamp) => stamp,
            // Someone else took the name meanwhile, perhaps with the same bytes.
            Err(Error::Raced(_))
                if outcome == Outcome::Added && self.store.stamp(key)?.is_some() =>
            {
                self.store.delete(&intent.key())?;
                return self.add(addition, options, put);
            }
            // The intent stays, since the bytes may have arrived all the same.
            Err(error) => return Err(error),
        };
        if let Addition::New { record, .. } = addition {
            let mut record = Record::clone(record);
            record.set_indexed_at(jiff::Timestamp::now().as_millisecond());
            let record = Ok(record);
            self.state
                .packages
                .insert(key.to_owned(), KnownPackage { stamp, record });
        }
        self.complete(intent)?;
        Ok(outcome)
    }

    /// For the bytes that lie at `key`.
    pub fn attest(
        &mut self,
        key: &str,
        sha256: &str,
        attestations: &Attestations,
        who: &str,
    ) -> Result<()> {
        if sidecar::extended(self.store, key, sha256, attestations)?.is_none() {
            return Ok(());
        }
        let intent = Intent {
            event: Event {
                sha256: Some(sha256.to_owned()),
                ..Event::now(who, Action::Signed, key)
            },
            effect: Effect::Attest(attestations.clone()),
        };
        self.save(&intent)?;
        self.complete(intent)
    }

    pub fn correct(&mut self, key: &str, patch: &Patch, who: &str) -> Result<()> {
        if !self.lacks(key, patch)? {
            return Ok(());
        }
        self.edit(who, Action::Corrected, key, Effect::Correct(patch.clone()))
    }
}
