//! `.repack/state`: what earlier runs learnt. It is a cache, checked against stamps and rebuilt when unreadable.
//!
//! Structs are stored as arrays, so the order of their fields is part of the format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::header::Header;
use super::record::Record;
use super::sidecars::Sidecars;
use crate::error::Result;
use crate::history::Arrivals;
use crate::store::{Expect, Stamp, Store};

const KEY: &str = ".repack/state";
/// Raise it when a record or a derived file changes form: the next run then rebuilds everything.
const FORMAT: &[u8] = b"repack index state 5\n";
const FORMAT_NAME: &[u8] = b"repack index state ";
/// MessagePack's mark for the fields of [`State`].
const ARRAY_OF_SIX: u8 = 0x96;

type Frame = io::BufWriter<zstd::Encoder<'static, Vec<u8>>>;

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

#[derive(Debug, Default, Deserialize)]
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
    pub sidecars: Sidecars,
}

/// The start of the stored state, and nearly all of it. It can be made while the derived files are.
pub(super) struct EncodedPackages(Vec<u8>);

impl EncodedPackages {
    pub fn new(packages: &BTreeMap<String, KnownPackage>) -> io::Result<Self> {
        let frame = push_frame(FORMAT.to_vec(), |output| {
            output.write_all(&[ARRAY_OF_SIX])?;
            push_value(output, packages)
        });
        frame.map(Self)
    }
}

/// zstd reads frames that follow each other as one stream.
fn push_frame(
    bytes: Vec<u8>,
    write: impl FnOnce(&mut Frame) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(bytes, 1)?;
    // The frame's checksum keeps a damaged cache from reaching the index.
    encoder.include_checksum(true)?;
    let mut frame = io::BufWriter::with_capacity(1 << 17, encoder);
    write(&mut frame)?;
    frame.into_inner()?.finish()
}

fn push_value(output: &mut Frame, value: &impl Serialize) -> io::Result<()> {
    rmp_serde::encode::write(output, value).map_err(io::Error::other)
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

    /// `encoded` must be of its packages as they are now.
    pub(super) fn save(&self, encoded: Option<EncodedPackages>, store: &dyn Store) -> Result<()> {
        let Self {
            packages,
            derived,
            retired,
            headers,
            arrivals,
            sidecars,
        } = self;
        let EncodedPackages(start) = encoded.map_or_else(|| EncodedPackages::new(packages), Ok)?;
        let bytes = push_frame(start, |output| {
            push_value(output, derived)?;
            push_value(output, retired)?;
            push_value(output, headers)?;
            push_value(output, arrivals)?;
            push_value(output, sidecars)
        })?;
        store.write(KEY, &bytes, Expect::Anything)?;
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let packed = zstd::decode_all(bytes.strip_prefix(FORMAT)?).ok()?;
        rmp_serde::from_slice(&packed).ok()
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
