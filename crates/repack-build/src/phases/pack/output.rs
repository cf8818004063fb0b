//! A package that is written and not yet tested, whichever run wrote it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use rattler_conda_types::RepoDataRecord;
use repack_package::{Digests, Info, Lock};

use crate::error::{Error, Result};
use crate::parallel::joined;
use crate::phases::audit::{Slimming, Verdicts};
use crate::phases::lock::{SolvedOutput, local_record};

pub(crate) struct PackedOutput {
    pub solved: Arc<SolvedOutput>,
    /// The choices that it was made with. `None` if an earlier run made it.
    pub lock: Option<Lock>,
    pub file: PathBuf,
    pub place: Place,
    /// With the final dependencies.
    pub record: RepoDataRecord,
    pub has_files: bool,
    pub verdicts: Verdicts,
    /// `None` for a package that is the same for any GPUs. It is empty if this run has slimmed none of its files.
    pub slimming: Option<Slimming>,
}

pub(crate) enum Place {
    /// The file is the output channel's own.
    Channel,
    Waiting(PendingDigests),
}

impl PackedOutput {
    /// The package `file`, which an earlier run made.
    pub fn earlier(solved: Arc<SolvedOutput>, file: PathBuf, place: Place) -> Result<Self> {
        let read = || {
            let info = Info::read(&file)?;
            Ok((info.index()?, info.provenance()?))
        };
        let (index, provenance) = read().map_err(Error::package(&file))?;
        let is_slim = provenance
            .as_ref()
            .is_some_and(|own| !own.slimmed_for.is_empty());
        Ok(Self {
            solved,
            lock: None,
            record: local_record(index, &file)?,
            file,
            place,
            has_files: provenance.is_none_or(|own| !own.files.is_empty()),
            verdicts: Verdicts::default(),
            slimming: is_slim.then(Slimming::default),
        })
    }

    pub fn is_in_channel(&self) -> bool {
        matches!(self.place, Place::Channel)
    }
}

/// A zip member's header holds its size and CRC, and precedes it, so a new payload can be hashed only once it is whole.
/// That happens, as does the wait for the disk, while the job goes on.
pub(crate) enum PendingDigests {
    Started(JoinHandle<io::Result<Digests>>),
    /// The file will most likely be written again.
    PutOff(PathBuf),
}

impl PendingDigests {
    /// `known` are the digests, if they were taken while the file was written.
    pub fn start(file: PathBuf, known: Option<Digests>) -> Self {
        Self::Started(std::thread::spawn(move || {
            std::thread::scope(|scope| {
                let syncing = scope.spawn(|| fs_err::File::open(&file)?.sync_all());
                let digests = known.map_or_else(|| Digests::of(&file), Ok);
                joined(syncing.join()).and(digests)
            })
        }))
    }

    pub fn wait(self) -> io::Result<Digests> {
        match self {
            Self::Started(thread) => joined(thread.join()),
            Self::PutOff(file) => Self::start(file, None).wait(),
        }
    }
}
