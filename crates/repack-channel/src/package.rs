//! A package on its way into a channel.

use std::path::{Path, PathBuf};

use rattler_conda_types::package::IndexJson;
use repack_package::{Digests, Info, Project};
use repack_signing::{Attestations, SigningKey, Subject};
use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::error::{Error, Result};
use crate::index::{Contents, Corrections, OwnEntry, Patch, Record, check_subdir};
use crate::names::{self, has_package_suffix, is_subdir};
use crate::store::Transfer;

/// A package that is fit to be published.
#[derive(Debug)]
pub struct Package {
    /// `SUBDIR/FILE`.
    pub key: String,
    pub path: PathBuf,
    pub(crate) record: Record,
    pub(crate) transfer: Transfer,
    /// What the channel is to correct in its entry.
    pub patch: Patch,
    pub(crate) attestations: Option<Attestations>,
}

/// What publishing a package did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The name was new.
    Added,
    /// The channel already had these bytes.
    Unchanged,
    /// Other bytes were overwritten.
    Replaced,
}

/// How much of a package is read.
#[derive(Clone, Copy)]
pub(crate) enum Check {
    PathsAndLinks,
    EveryFile,
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn check_suffix(file: &str) -> Result<()> {
    if !has_package_suffix(file) {
        let cause = "its name ends in neither .conda nor .tar.bz2";
        return Err(Error::bad_package(file, cause));
    }
    Ok(())
}

fn check_and_hash(path: &Path, file: &str, check: Check) -> Result<(Info, Digests)> {
    let read_info = || match check {
        Check::PathsAndLinks => repack_package::check(path),
        Check::EveryFile => repack_package::verify(path),
    };
    let (info, digests) = rayon::join(read_info, || Digests::of(path));
    let info = info.map_err(|error| Error::of_package(file, error))?;
    Ok((info, digests?))
}

fn known_subdir<'a>(file: &str, index: &'a IndexJson) -> Result<&'a str> {
    match index.subdir.as_deref() {
        Some(subdir) if is_subdir(subdir) => Ok(subdir),
        _ => Err(Error::bad_package(
            file,
            "its metadata names no known subdir",
        )),
    }
}

/// Checks every file of a package that lies in `subdir`. It makes no record, for which the payload may be unpacked again.
pub(crate) fn verified_entry(path: &Path, subdir: &str, file: &str) -> Result<OwnEntry> {
    let (info, digests) = check_and_hash(path, file, Check::EveryFile)?;
    let index = info
        .index()
        .map_err(|error| Error::of_package(file, error))?;
    let entry = OwnEntry::new(file, &index, &info, &digests)?;
    check_subdir(subdir, file, &index)?;
    Ok(entry)
}

impl Package {
    /// Reads the whole package and checks every file in it.
    pub fn verified(path: &Path) -> Result<Self> {
        Self::read(path, &file_name(path), Check::EveryFile, Transfer::Copy)
    }

    /// Like [`Package::verified`], for an upload of `file` that publishing may move.
    pub fn received(path: &Path, file: &str) -> Result<Self> {
        Self::read(path, file, Check::EveryFile, Transfer::MayMove)
    }

    /// Checks only the paths and links, for a package whose checksum has been verified.
    pub fn intact(path: &Path) -> Result<Self> {
        Self::read(path, &file_name(path), Check::PathsAndLinks, Transfer::Copy)
    }

    /// Checks, as an index would, a file that the caller has hashed and synced. Publishing may move it.
    pub fn built(path: &Path, digests: Digests) -> Result<Self> {
        let file = file_name(path);
        check_suffix(&file)?;
        let info = repack_package::check_for_listing(path)
            .map_err(|error| Error::of_package(&file, error))?;
        Self::new(path, &file, &info, digests, Transfer::MayMove)
    }

    /// `file` is the name that the package claims, which a temporary `path` does not have.
    pub(crate) fn read(path: &Path, file: &str, check: Check, transfer: Transfer) -> Result<Self> {
        check_suffix(file)?;
        let (info, digests) = std::thread::scope(|threads| {
            if transfer == Transfer::MayMove {
                // Publishing syncs a new file and reports a failure. Starting now overlaps that with the hashing.
                threads.spawn(|| std::fs::File::open(path)?.sync_all());
            }
            check_and_hash(path, file, check)
        })?;
        Self::new(path, file, &info, digests, transfer)
    }

    fn new(
        path: &Path,
        file: &str,
        info: &Info,
        digests: Digests,
        transfer: Transfer,
    ) -> Result<Self> {
        let index = info
            .index()
            .map_err(|error| Error::of_package(file, error))?;
        let record = Record::new(path, file, &index, info, digests)?;
        let subdir = known_subdir(file, &index)?;
        Ok(Self {
            key: format!("{subdir}/{file}"),
            path: path.to_owned(),
            record,
            transfer,
            patch: Patch::default(),
            attestations: None,
        })
    }

    /// In lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.record.sha256
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject {
            file: names::file_name(&self.key),
            sha256: self.sha256(),
        }
    }

    pub fn attestations(&self) -> Option<&Attestations> {
        self.attestations.as_ref()
    }

    /// Adds to the attestations that go into the channel with it.
    pub fn attach(&mut self, new: Attestations) -> Result<()> {
        if !new.may_be_about(self.sha256()) {
            let cause = "its signatures are for other bytes; unless it was changed on purpose, get it again, and otherwise delete its .sigs file";
            return Err(Error::bad_package(&self.key, cause));
        }
        self.attestations = Some(match &self.attestations {
            Some(old) => old
                .merged(&new)
                .map_err(|cause| Error::bad_package(&self.key, cause))?,
            None => new,
        });
        Ok(())
    }

    /// Does nothing if that key has signed it already.
    pub fn sign(&mut self, key: &SigningKey) -> Result<()> {
        if self
            .attestations()
            .is_some_and(|old| old.is_signed_with(self.subject(), key))
        {
            return Ok(());
        }
        self.attach(Attestations::sign(self.subject(), key)?)
    }

    /// Its entry in an index, with the dependencies that it is to be listed with.
    pub fn entry(&self) -> Result<Entry> {
        Ok(Entry {
            key: self.key.clone(),
            record: self
                .patch
                .applied_to(&self.record.fields)
                .map_err(|error| Error::bad_package(&self.key, error))?,
            is_yanked: false,
        })
    }

    pub fn projects(&self) -> &[Project] {
        &self.record.projects
    }

    /// `None` if its binaries cannot be read.
    pub fn contents(&self) -> Option<Contents> {
        serde_json::from_str(&self.record.contents).ok()?
    }

    /// Has the channel list the package with these dependencies, where they differ from its own.
    pub fn list_with(&mut self, corrections: Corrections) {
        self.patch = corrections.differing_from(&self.record.fields);
    }
}
