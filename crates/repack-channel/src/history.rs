//! `.repack/history/`: who changed what. A stored format, with a file for each change, since a bucket cannot append.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::{fmt, io};

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::entry::name_in;
use crate::error::{Error, Result};
use crate::names::package_name;
use crate::store::{Expect, Store};

const FOLDER: &str = ".repack/history";
/// Later formats add actions. A file has the first format that knows its actions, so that earlier releases read it.
const FORMAT: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Published,
    Promoted,
    Corrected,
    Yanked,
    Unyanked,
    Removed,
    Restored,
    /// Deleted from the trash.
    Purged,
    /// Given a further attestation.
    Signed,
}

impl Action {
    fn first_format(self) -> u32 {
        match self {
            Self::Restored | Self::Purged => 2,
            Self::Signed => 3,
            _ => 1,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Serialized, it is also the JSON that other programs read.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    /// The name of a token, or of a user who wrote to the folder or the bucket.
    pub who: String,
    pub action: Action,
    /// `SUBDIR/FILE`.
    pub package: String,
    pub sha256: Option<String>,
    /// The channel that it was promoted from.
    pub from: Option<String>,
}

impl Event {
    pub(crate) fn now(who: &str, action: Action, package: &str) -> Self {
        Self {
            time: Timestamp::now(),
            who: who.to_owned(),
            action,
            package: package.to_owned(),
            sha256: None,
            from: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    events: Vec<Event>,
}

/// The files' names sort by time.
pub(crate) fn append(store: &dyn Store, events: Vec<Event>) -> Result<()> {
    let Some(last) = events.last() else {
        return Ok(());
    };
    let time = last.time.strftime("%Y%m%dT%H%M%S.%6fZ");
    let random = getrandom::u32().map_err(io::Error::other)?;
    let key = format!("{FOLDER}/{time}-{random:08x}.json");
    let formats = events.iter().map(|event| event.action.first_format());
    let stored = Stored {
        format: formats.max().unwrap_or(FORMAT),
        events,
    };
    let bytes = serde_json::to_vec(&stored).map_err(io::Error::from)?;
    store.write(&key, &bytes, Expect::Anything)?;
    Ok(())
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Event>> {
    match serde_json::from_slice::<Stored>(bytes) {
        Ok(stored) if (1..=FORMAT).contains(&stored.format) => Ok(stored.events),
        Ok(_) => Err(Error::unusable(
            format!("{FOLDER}/{name}: its format is not one of 1 to {FORMAT}"),
            "upgrade repack",
        )),
        Err(error) => Err(Error::unusable(
            format!("{FOLDER}/{name}: {error}"),
            "restore or remove the file",
        )),
    }
}

/// Each file's name and bytes, the oldest first.
fn read_files(store: &dyn Store, except: &BTreeSet<String>) -> Result<Vec<(String, Vec<u8>)>> {
    let mut names = Vec::from_iter(store.list(FOLDER)?.files.into_keys());
    names.retain(|name| name.ends_with(".json") && !except.contains(name));
    let read = |name: String| {
        let bytes = store.read(&format!("{FOLDER}/{name}"))?;
        Ok((name, bytes.unwrap_or_default()))
    };
    names.into_par_iter().map(read).collect()
}

/// The oldest first.
pub(crate) fn read(store: &dyn Store) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for (name, bytes) in read_files(store, &BTreeSet::new())? {
        events.extend(parse(&name, &bytes)?);
    }
    // Whoever completes an interrupted change records its events, which its own writer may have done too.
    let mut seen = HashSet::new();
    events.retain(|event| seen.insert(event.clone()));
    events.sort_by_key(|event| event.time);
    Ok(events)
}

/// One for each file that cannot be read.
pub(crate) fn faults(store: &dyn Store) -> Result<Vec<String>> {
    let files = read_files(store, &BTreeSet::new())?;
    let errors = files
        .iter()
        .filter_map(|(name, bytes)| parse(name, bytes).err());
    Ok(errors.map(|error| error.to_string()).collect())
}

/// How each package came into the channel, and which were corrected, as far as the history has been read.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Arrivals {
    read_files: BTreeSet<String>,
    by_key: BTreeMap<String, Event>,
    /// A key stays after its removal, which is recorded before the corrections go.
    corrected: BTreeSet<String>,
    /// By package name and subdir, when a build last left.
    removals: BTreeMap<String, BTreeMap<String, Timestamp>>,
}

impl Arrivals {
    /// Says whether there was anything new. A file that cannot be understood does not hold up an index.
    pub fn catch_up(&mut self, store: &dyn Store) -> Result<bool> {
        let files = read_files(store, &self.read_files)?;
        let has_news = !files.is_empty();
        for (name, bytes) in files {
            for event in parse(&name, &bytes).unwrap_or_default() {
                match event.action {
                    Action::Published | Action::Promoted | Action::Restored => {
                        self.by_key.insert(event.package.clone(), event);
                    }
                    Action::Removed => {
                        self.by_key.remove(&event.package);
                        let (subdir, file) = event.package.split_once('/').unwrap_or_default();
                        let of_name = self.removals.entry(package_name(file).to_lowercase());
                        of_name.or_default().insert(subdir.to_owned(), event.time);
                    }
                    Action::Corrected => {
                        self.corrected.insert(event.package);
                    }
                    Action::Yanked | Action::Unyanked | Action::Purged | Action::Signed => {}
                }
            }
            self.read_files.insert(name);
        }
        Ok(has_news)
    }

    pub fn was_corrected(&self, key: &str) -> bool {
        self.corrected.contains(key)
    }

    /// When a build with the name in `spec` last left `platform` or noarch.
    pub fn last_removal(&self, platform: &str, spec: &str) -> Option<Timestamp> {
        if self.removals.is_empty() {
            return None;
        }
        let by_subdir = self.removals.get(name_in(spec))?;
        by_subdir
            .get(platform)
            .max(by_subdir.get("noarch"))
            .copied()
    }

    /// `None` for bytes that were put there by hand.
    pub fn of(&self, key: &str, sha256: &str) -> Option<&Event> {
        let event = self.by_key.get(key)?;
        (event.sha256.as_deref() == Some(sha256)).then_some(event)
    }
}
