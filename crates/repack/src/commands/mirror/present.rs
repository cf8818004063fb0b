//! What the destination has already, and so need not be fetched or read again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result};
use repack_channel::Entry;
use repack_gpu::GpuCoverage;
use repack_select::Locked;

use crate::commands::location::{Location, open_destination};
use crate::context::Context;

pub struct DestinationIndex {
    /// By key.
    entries: BTreeMap<String, Entry>,
    gpu_code: BTreeMap<String, GpuCoverage>,
}

impl DestinationIndex {
    pub fn read(destination: &Location, context: &Context) -> Result<Self> {
        let read = || {
            let reader = destination.destination_reader(context)?;
            let entries = destination.entries_if_any(&reader)?;
            let mut gpu_code = BTreeMap::new();
            for subdir in BTreeSet::from_iter(entries.iter().map(Entry::subdir)) {
                for (file, contents) in reader.contents(subdir)?.unwrap_or_default() {
                    gpu_code.insert(format!("{subdir}/{file}"), contents.binaries.gpu_code);
                }
            }
            let entries = entries.into_iter().map(|entry| (entry.key.clone(), entry));
            anyhow::Ok(Self {
                entries: entries.collect(),
                gpu_code,
            })
        };
        read().with_context(|| destination.to_string())
    }

    /// Forgets those of the `files` that were deleted or replaced behind the index's back.
    pub fn check_files(&mut self, destination: &Location, files: &BTreeSet<String>) -> Result<()> {
        let Location::Store(place) = destination else {
            return Ok(());
        };
        let listed = self
            .entries
            .values()
            .filter(|entry| files.contains(entry.file()));
        let keys = Vec::from_iter(listed.map(|entry| entry.key.clone()));
        for (key, sha256) in keys
            .iter()
            .zip(open_destination(place)?.listed_sha256(&keys)?)
        {
            if sha256.is_none() {
                self.entries.remove(key);
            }
        }
        Ok(())
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// The entry of that very file.
    pub fn entry_of(&self, locked: &Locked) -> Option<&Entry> {
        let file = locked.file_name();
        let mut entries = self.entries.values();
        entries.find(|entry| entry.file() == file && locked.is_file_of(&entry.record))
    }

    pub fn gpu_code(&self, key: &str) -> Option<&GpuCoverage> {
        self.gpu_code.get(key)
    }
}
