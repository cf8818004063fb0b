//! `.repack/pending/`: the changes that have begun, so that the next writer can complete a killed one's. A stored format.

use std::io;

use repack_signing::Attestations;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::history::Event;
use crate::index::Patch;
use crate::store::{Expect, Store};

const FOLDER: &str = ".repack/pending";
const FORMAT: u32 = 1;

/// A change to one package. Completing it twice does no harm.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    /// What the history will say.
    pub event: Event,
    pub effect: Effect,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Only once the event's bytes are in the channel.
    Add {
        /// Whether the name's corrections go with the bytes that it had.
        drops_corrections: bool,
        corrections: Patch,
        /// `None` leaves the name as it is.
        is_yanked: Option<bool>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attestations: Option<Attestations>,
    },
    /// The trash has the bytes already.
    Remove {
        drops_corrections: bool,
    },
    /// Deletes the event's bytes from the trash.
    Purge,
    SetYanked(bool),
    Correct(Patch),
    /// Only while the event's bytes are in the channel.
    Attest(Attestations),
    /// Corrections for bytes that a client is about to upload.
    Await(Patch),
}

#[derive(Serialize, Deserialize)]
struct Stored<I> {
    format: u32,
    #[serde(flatten)]
    intent: I,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

/// A repeated change takes the place of its first attempt.
pub(crate) fn key_of(package: &str, sha256: Option<&str>) -> String {
    let subject = format!("{package} {}", sha256.unwrap_or_default());
    format!("{FOLDER}/{}.json", repack_digest::sha256_of_bytes(subject))
}

impl Intent {
    pub fn key(&self) -> String {
        key_of(&self.event.package, self.event.sha256.as_deref())
    }

    pub fn save(&self, store: &dyn Store) -> Result<()> {
        let stored = Stored {
            format: FORMAT,
            intent: self,
        };
        let bytes = serde_json::to_vec(&stored).map_err(io::Error::from)?;
        store.write(&self.key(), &bytes, Expect::Anything)?;
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Pending {
    /// The oldest first.
    pub intents: Vec<Intent>,
    /// The keys of the files that a power cut has left unreadable.
    pub damaged: Vec<String>,
}

pub(crate) fn read(store: &dyn Store) -> Result<Pending> {
    let mut pending = Pending::default();
    for name in store.list(FOLDER)?.files.into_keys() {
        let key = format!("{FOLDER}/{name}");
        // In a bucket, its writer may just have finished.
        let Some(bytes) = store.read(&key)? else {
            continue;
        };
        if serde_json::from_slice::<Version>(&bytes).is_ok_and(|version| version.format != FORMAT) {
            let cause = format!("{key}: its format is not {FORMAT}");
            return Err(Error::unusable(cause, "upgrade repack"));
        }
        match serde_json::from_slice::<Stored<Intent>>(&bytes) {
            Ok(stored) => pending.intents.push(stored.intent),
            Err(_) => pending.damaged.push(key),
        }
    }
    pending.intents.sort_by_key(|intent| intent.event.time);
    Ok(pending)
}
