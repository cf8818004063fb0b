//! Files that lie where the index's own belong, and that someone else wrote or edited.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::index::snapshot::Snapshot;
use crate::index::state::Derived;
use crate::index::{pages, shards};
use crate::names::SHARD_INDEX;
use crate::store::{Expect, Store};

const DISPLACED: &str = ".repack/displaced";

/// A file that had to make way for the index.
#[derive(Debug)]
pub struct Displaced {
    pub key: String,
    /// The key of its copy.
    pub kept_as: String,
}

pub(super) fn digest_of(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

pub(super) struct Foreign<'a> {
    pub store: &'a dyn Store,
    pub snapshot: &'a Snapshot,
    /// The derived files as the last run left them.
    pub before: &'a BTreeMap<String, Derived>,
}

impl Foreign<'_> {
    /// `None` if there is no file at `key`, or if it is as the last run left it.
    fn read_if_touched(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let known = self.before.get(key);
        let seen = self.snapshot.others.get(key);
        if seen.is_none() || seen == known.map(|known| &known.stamp) {
            return Ok(None);
        }
        // Copying a channel changes every stamp.
        let is_same = |bytes: &[u8]| known.is_some_and(|known| known.digest == digest_of(bytes));
        Ok(self.store.read(key)?.filter(|bytes| !is_same(bytes)))
    }

    /// Such a page stays where it is.
    pub(super) fn is_users_page(&self, key: &str) -> Result<bool> {
        let page = self.read_if_touched(key)?;
        Ok(page.is_some_and(|page| !pages::is_generated(&page)))
    }

    /// Keeps a copy of the file at `key`, unless we wrote it or `successor` has the same bytes.
    pub(super) fn make_way(
        &self,
        key: &str,
        successor: Option<&[u8]>,
    ) -> Result<Option<Displaced>> {
        let Some(bytes) = self.read_if_touched(key)? else {
            return Ok(None);
        };
        // With no digest to compare, every page of an earlier release would seem edited.
        let has_digest = self
            .before
            .get(key)
            .is_some_and(|known| !known.digest.is_empty());
        let is_only_older = key.ends_with(SHARD_INDEX)
            && successor.is_some_and(|successor| shards::have_same_shards(&bytes, successor));
        if successor == Some(&bytes) || is_only_older || (!has_digest && pages::is_ours(&bytes)) {
            return Ok(None);
        }
        let kept_as = format!("{DISPLACED}/{key}.{}", digest_of(&bytes));
        self.store.write(&kept_as, &bytes, Expect::Anything)?;
        let key = key.to_owned();
        Ok(Some(Displaced { key, kept_as }))
    }
}
