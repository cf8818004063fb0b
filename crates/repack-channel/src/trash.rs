//! `.repack/trash/`: the packages that were removed or replaced, each beside a note and any sidecar. A stored format.

use std::io;

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::index::Patch;
use crate::names::{has_package_suffix, is_package_key, sidecar_key};
use crate::store::{Expect, Store};

const FOLDER: &str = ".repack/trash";
const FORMAT: u32 = 1;
const NOTE_SUFFIX: &str = ".json";
/// Enough of a sha256 to tell the bytes of one name apart, and to leave room in a file's name.
const DIGITS: usize = 16;

/// A package in the trash. Serialized, it is also the JSON that other programs read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trashed {
    /// `SUBDIR/FILE`.
    pub package: String,
    pub sha256: String,
    pub size: u64,
    /// When it left the channel.
    pub time: Timestamp,
    pub who: String,
    pub yanked: bool,
    pub corrections: Patch,
}

#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    #[serde(flatten)]
    trashed: Trashed,
}

/// Where the trash keeps those bytes of `package`.
pub(crate) fn key_of(package: &str, sha256: &str) -> String {
    format!("{FOLDER}/{package}.{sha256:.DIGITS$}")
}

impl Trashed {
    pub(crate) fn key(&self) -> String {
        key_of(&self.package, &self.sha256)
    }

    /// Copies the channel's package here. The note comes first, so that no bytes lie there unlisted.
    pub(crate) fn keep(self, store: &dyn Store) -> Result<()> {
        let key = self.key();
        let note = Note {
            format: FORMAT,
            trashed: self,
        };
        let bytes = serde_json::to_vec_pretty(&note).map_err(io::Error::from)?;
        store.write(&format!("{key}{NOTE_SUFFIX}"), &bytes, Expect::Anything)?;
        if let Some(sidecar) = store.read(&sidecar_key(&note.trashed.package, None))? {
            store.write(&sidecar_key(&key, None), &sidecar, Expect::Anything)?;
        }
        store.copy(&note.trashed.package, &key, Expect::Anything)?;
        Ok(())
    }

    /// Whether the trash still has the bytes that went into it.
    pub(crate) fn is_intact(&self, store: &dyn Store) -> Result<bool> {
        Ok(repack_digest::sha256_of(store.local(&self.key())?.path())? == self.sha256)
    }
}

/// Deletes the bytes at `key`, with their sidecar and their note.
pub(crate) fn discard(store: &dyn Store, key: &str) -> Result<()> {
    store.delete(key)?;
    store.delete(&sidecar_key(key, None))?;
    store.delete(&format!("{key}{NOTE_SUFFIX}"))
}

/// Whether `name` has the form of [`key_of`], unlike a note or a user's file.
fn is_ours(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(file, digits)| {
        has_package_suffix(file) && digits.len() == DIGITS && hex::decode(digits).is_ok()
    })
}

/// The keys of the packages' bytes.
fn keys(store: &dyn Store) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for subdir in store.list(FOLDER)?.folders {
        let names = store.list(&format!("{FOLDER}/{subdir}"))?.files.into_keys();
        let packages = names.filter(|name| is_ours(name));
        keys.extend(packages.map(|name| format!("{FOLDER}/{subdir}/{name}")));
    }
    Ok(keys)
}

fn read_note(store: &dyn Store, key: &str) -> Result<Trashed> {
    let note_key = format!("{key}{NOTE_SUFFIX}");
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::unusable(
            format!("{note_key}: {cause}"),
            "take the note from a backup, or move the package beside it out of the trash",
        )
    };
    let bytes = store
        .read(&note_key)?
        .ok_or_else(|| unusable(&"it is missing"))?;
    let Note { format, trashed } =
        serde_json::from_slice(&bytes).map_err(|error| unusable(&error))?;
    if format != FORMAT {
        let cause = format!("{note_key}: its format is not {FORMAT}");
        return Err(Error::unusable(cause, "upgrade repack"));
    }
    if !is_package_key(&trashed.package) || trashed.key() != key {
        return Err(unusable(&"it is about another package"));
    }
    Ok(trashed)
}

/// Those whose `SUBDIR/FILE` is wanted, in the order in which they left the channel.
pub(crate) fn read(store: &dyn Store, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Trashed>> {
    let mut keys = keys(store)?;
    keys.retain(|key| {
        let package = key[FOLDER.len() + 1..].rsplit_once('.');
        package.is_some_and(|(package, _)| is_wanted(package))
    });
    let notes = keys.par_iter().map(|key| read_note(store, key));
    let mut trash = notes.collect::<Result<Vec<_>>>()?;
    trash.sort_by_key(|trashed| trashed.time);
    Ok(trash)
}

/// One for each package that could not be restored.
pub(crate) fn faults(store: &dyn Store) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for key in keys(store)? {
        match read_note(store, &key) {
            Ok(trashed) if trashed.is_intact(store)? => {}
            Ok(_) => faults.push(format!("{key}: it has another sha256 than its note says")),
            Err(error) => faults.push(error.to_string()),
        }
    }
    Ok(faults)
}
