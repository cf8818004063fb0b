//! A derived file is written only if what it is made from has changed.

use std::collections::BTreeMap;
use std::io;

use rattler_digest::Sha256;
use rattler_digest::digest::Digest;

use super::foreign::{self, Displaced, Foreign};
use crate::error::Result;
use crate::history::Arrivals;
use crate::index::header::Header;
use crate::index::listed::Listed;
use crate::index::snapshot::Snapshot;
use crate::index::state::Derived;
use crate::store::{Expect, Store};

/// A derived file that is now up to date.
pub(super) struct Current {
    pub key: String,
    pub derived: Derived,
    pub was_written: bool,
    pub displaced: Option<Displaced>,
}

pub(super) struct Update<'a> {
    pub store: &'a dyn Store,
    pub snapshot: &'a Snapshot,
    pub headers: &'a BTreeMap<String, Header>,
    pub arrivals: &'a Arrivals,
    /// The derived files as the last run left them.
    pub before: &'a BTreeMap<String, Derived>,
    pub foreign: Foreign<'a>,
}

pub(super) fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update(part);
        digest.update([0]);
    }
    hex::encode(&digest.finalize()[..16])
}

/// The fields hold the package's sha256, which stands for everything else in its record.
pub(super) fn fingerprint_packages(packages: &[&Listed]) -> String {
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
    pub fn file<B: AsRef<[u8]>>(
        &self,
        key: String,
        inputs: &str,
        make: impl FnOnce() -> io::Result<B>,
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
        let made = make()?;
        let bytes = made.as_ref();
        let displaced = self.foreign.make_way(&key, Some(bytes))?;
        let stamp = self.store.write(&key, bytes, Expect::seen(seen))?;
        Ok(Current {
            key,
            derived: Derived {
                inputs: inputs.to_owned(),
                stamp,
                digest: foreign::digest_of(bytes),
            },
            was_written: true,
            displaced,
        })
    }
}
