//! `.repack/state`: what earlier runs learnt. It is a cache, checked against stamps and rebuilt when unreadable.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::error::Result;
use crate::store::{Expect, Stamp, Store};

const KEY: &str = ".repack/state";
/// Raise it when a record or a derived file changes form: the next run then rebuilds everything.
const FORMAT: &[u8] = b"repack index state 1\n";

/// A package's record, or why it has none.
pub(crate) type Known = (Stamp, Result<Record, String>);

/// A derived file as we last wrote it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Derived {
    /// A digest of what it was made from.
    pub inputs: String,
    pub stamp: Stamp,
    /// The hash that names a shard. Empty for other files.
    pub sha256: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// By `SUBDIR/FILE`.
    pub packages: BTreeMap<String, Known>,
    pub derived: BTreeMap<String, Derived>,
    /// When each superseded shard was first seen unused, in Unix seconds.
    pub retired: BTreeMap<String, i64>,
}

impl State {
    pub fn load(store: &dyn Store) -> Result<Self> {
        let bytes = store.read(KEY)?.unwrap_or_default();
        let stored = bytes.strip_prefix(FORMAT).and_then(|packed| {
            rmp_serde::from_read(io::BufReader::new(zstd::Decoder::with_buffer(packed).ok()?)).ok()
        });
        Ok(stored.unwrap_or_default())
    }

    /// The record of the file at `key`, unless that has changed.
    pub fn record(&self, key: &str, stamp: &str) -> Option<&Record> {
        self.packages
            .get(key)
            .filter(|(known, _)| known == stamp)?
            .1
            .as_ref()
            .ok()
    }

    pub fn save(&self, store: &dyn Store) -> Result<()> {
        // The frame's checksum keeps a damaged cache from reaching the index.
        let mut encoder = zstd::Encoder::new(FORMAT.to_vec(), 1)?;
        encoder.include_checksum(true)?;
        let mut buffered = io::BufWriter::with_capacity(1 << 17, encoder);
        rmp_serde::encode::write(&mut buffered, self).map_err(io::Error::other)?;
        let bytes = buffered
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .finish()?;
        store.write(KEY, &bytes, Expect::Anything).map(drop)
    }
}
