//! Copying packages from another channel, with their corrections and signatures.

use serde::{Deserialize, Serialize};

use super::Channel;
use super::add::{Addition, PublishOptions};
use super::change::Change;
use crate::error::{Error, Result};
use crate::index::State;
use crate::names::file_name;
use crate::package::{Check, Outcome, Package};
use crate::sidecar;
use crate::store::{Expect, LocalFile, Stamp, Transfer};

/// A package as the source's index listed it when the promotion was planned.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Planned {
    pub key: String,
    pub sha256: String,
}

impl Planned {
    fn confirm(&self, sha256: &str) -> Result<()> {
        if sha256 != self.sha256 {
            let cause =
                "it has another sha256 than its channel's index says; run `repack verify` there";
            return Err(Error::bad_package(&self.key, cause));
        }
        Ok(())
    }
}

impl Channel {
    /// Copies `packages` in order, and stops at a failure, since the later ones may need that package.
    pub fn promote(
        &self,
        source: &Channel,
        packages: &[Planned],
        options: PublishOptions,
    ) -> Result<Vec<Outcome>> {
        let known = State::load(&*source.store)?;
        let patches = source
            .reader()
            .patches(packages.iter().map(|package| &package.key))?;
        let keys = packages.iter().map(|package| &package.key);
        self.add_in_order(
            keys,
            packages.iter().zip(&patches),
            |change, (planned, patch)| {
                let key = &planned.key;
                let stamp = source.stamp_of(key)?;
                let Some(record) = known.record(key, &stamp) else {
                    let (mut package, _file) = source.read_package(planned)?;
                    package.patch = patch.clone();
                    return change.upload(&package, options);
                };
                planned.confirm(&record.sha256)?;
                let attestations = sidecar::read(&*source.store, key, &planned.sha256)?;
                let addition = Addition::New {
                    key,
                    record,
                    patch,
                    attestations: attestations.as_ref(),
                };
                change.add(&addition, options, &|expect| {
                    self.copy(source, planned, &stamp, expect)
                })
            },
        )
    }

    /// Like [`Channel::promote`], for packages that had to be downloaded.
    pub fn promote_files(
        &self,
        packages: &[Package],
        options: PublishOptions,
    ) -> Result<Vec<Outcome>> {
        let keys = packages.iter().map(|package| &package.key);
        self.add_in_order(keys, packages.iter(), |change, package| {
            change.upload(package, options)
        })
    }

    /// The package lies in the file, and lasts as long as that.
    pub fn read_package(&self, planned: &Planned) -> Result<(Package, LocalFile)> {
        let file = self.store.local(&planned.key)?;
        let mut package = Package::read(
            file.path(),
            file_name(&planned.key),
            Check::PathsAndLinks,
            Transfer::Copy,
        )?;
        planned.confirm(package.sha256())?;
        package.attestations = sidecar::read(&*self.store, &planned.key, &planned.sha256)?;
        Ok((package, file))
    }

    fn add_in_order<'a, T>(
        &self,
        keys: impl Iterator<Item = &'a String>,
        packages: impl Iterator<Item = T>,
        add: impl Fn(&mut Change, T) -> Result<Outcome>,
    ) -> Result<Vec<Outcome>> {
        let mut change = Change::begin(&*self.store)?;
        let outcomes: Result<_> = packages.map(|package| add(&mut change, package)).collect();
        let is_locked = change.is_locked();
        // Those before a failure are listed too.
        change.finish()?;
        // Without a lock, a prune may have taken one that was found there already.
        for key in keys.filter(|_| outcomes.is_ok() && !is_locked) {
            if self.store.stamp(key)?.is_none() {
                return Err(Error::Raced(key.clone()));
            }
        }
        outcomes
    }

    fn stamp_of(&self, key: &str) -> Result<Stamp> {
        self.store
            .stamp(key)?
            .ok_or_else(|| Error::Absent(key.to_owned()))
    }

    /// `stamp` is that of the source's file which has the planned sha256.
    fn copy(
        &self,
        source: &Channel,
        planned: &Planned,
        stamp: &str,
        expect: Expect,
    ) -> Result<Stamp> {
        let key = &planned.key;
        if let Some(copied) = self.store.copy_within(&*source.store, key, expect)? {
            if source.stamp_of(key)? != stamp {
                return Err(Error::unusable(
                    format!("{key} was replaced while it was being copied"),
                    "run the command again, with --force",
                ));
            }
            return Ok(copied);
        }
        let file = source.store.local(key)?;
        planned.confirm(&repack_digest::sha256_of(file.path())?)?;
        self.store.upload(key, file.path(), Transfer::Copy, expect)
    }
}
