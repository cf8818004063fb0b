//! `.repack/state`: what earlier runs learnt. It is a cache, checked against stamps and rebuilt when unreadable.
//!
//! Structs are stored as arrays, so the order of their fields is part of the format.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::header::Header;
use super::record::Record;
use crate::error::Result;
use crate::history::Arrivals;
use crate::store::{Expect, Stamp, Store};

const KEY: &str = ".repack/state";
/// Raise it when a record or a derived file changes form: the next run then rebuilds everything.
const FORMAT: &[u8] = b"repack index state 4\n";
const FORMAT_NAME: &[u8] = b"repack index state ";

/// A package's file as we last read it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KnownPackage {
    pub stamp: Stamp,
    /// Its record, or why it has none.
    pub record: Result<Record, String>,
}

/// A derived file as we last wrote it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Derived {
    /// A digest of what it was made from.
    pub inputs: String,
    pub stamp: Stamp,
    /// The sha256 that names a shard, or a quicker digest of another file. Empty if an earlier release wrote that.
    pub digest: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// By `SUBDIR/FILE`.
    pub packages: BTreeMap<String, KnownPackage>,
    /// By key, except that a shard is under `SUBDIR/shards/NAME`.
    pub derived: BTreeMap<String, Derived>,
    /// When each superseded shard was first seen unused, in Unix seconds.
    pub retired: BTreeMap<String, i64>,
    /// By subdir.
    pub headers: BTreeMap<String, Header>,
    pub arrivals: Arrivals,
}

impl State {
    pub fn load(store: &dyn Store) -> Result<Self> {
        let bytes = store.read(KEY)?.unwrap_or_default();
        Ok(Self::decode(&bytes).unwrap_or_default())
    }

    /// `None` if the state can be read, is missing, or is another release's.
    pub fn damaged_key(store: &dyn Store) -> Result<Option<&'static str>> {
        let is_damaged = |bytes: Vec<u8>| {
            let is_other_format = bytes.starts_with(FORMAT_NAME) && !bytes.starts_with(FORMAT);
            !is_other_format && Self::decode(&bytes).is_none()
        };
        Ok(store.read(KEY)?.is_some_and(is_damaged).then_some(KEY))
    }

    pub fn save(&self, store: &dyn Store) -> Result<()> {
        store.write(KEY, &self.encode()?, Expect::Anything)?;
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let packed = zstd::decode_all(bytes.strip_prefix(FORMAT)?).ok()?;
        rmp_serde::from_slice(&packed).ok()
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        let mut encoder = zstd::Encoder::new(FORMAT.to_vec(), 1)?;
        // The frame's checksum keeps a damaged cache from reaching the index.
        encoder.include_checksum(true)?;
        // It compresses on a thread of its own, while this one serializes.
        encoder.multithread(1)?;
        let mut buffered = io::BufWriter::with_capacity(1 << 17, encoder);
        rmp_serde::encode::write(&mut buffered, self).map_err(io::Error::other)?;
        buffered.into_inner()?.finish()
    }

    /// The record of the file at `key`, unless that has changed.
    pub fn record(&self, key: &str, stamp: &str) -> Option<&Record> {
        match self.packages.get(key) {
            Some(known) if known.stamp == stamp => known.record.as_ref().ok(),
            _ => None,
        }
    }

    /// The good packages, each with its file name.
    pub fn records_in(&mut self, subdir: &str) -> impl Iterator<Item = (&str, &mut Record)> {
        self.packages.iter_mut().filter_map(move |(key, known)| {
            let file = key.strip_prefix(subdir)?.strip_prefix('/')?;
            Some((file, known.record.as_mut().ok()?))
        })
    }

    /// Takes what other writers have saved, which spares downloading their packages. Ours stay where theirs differ.
    pub fn reload(&mut self, store: &dyn Store) -> Result<()> {
        let mut theirs = Self::load(store)?;
        for (key, known) in std::mem::take(&mut self.packages) {
            if theirs
                .packages
                .get(&key)
                .is_none_or(|other| other.stamp != known.stamp)
            {
                theirs.packages.insert(key, known);
            }
        }
        *self = theirs;
        Ok(())
    }

    /// Drops the packages that are gone or have another stamp now, and counts them.
    pub fn forget_changed(&mut self, stamps: &BTreeMap<String, Stamp>) -> usize {
        let before = self.packages.len();
        // Both are in the order of their keys, which spares a search for each.
        let mut stamps = stamps.iter().peekable();
        self.packages.retain(|key, known| {
            while stamps.next_if(|(other, _)| *other < key).is_some() {}
            stamps
                .next_if(|(other, stamp)| *other == key && **stamp == known.stamp)
                .is_some()
        });
        before - self.packages.len()
    }
}
