//! One look at everything in a channel.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::names::{PAGES, PATCHES, SIGS, YANKED, has_package_suffix, is_subdir};
use crate::store::{Stamp, Store};

pub(crate) struct Snapshot {
    /// Always with noarch.
    pub subdirs: BTreeSet<String>,
    /// The stamps of packages, sidecars, yank marks and patch instructions, by key.
    pub inputs: BTreeMap<String, Stamp>,
    /// The keys of the packages that have yank marks.
    yanked: BTreeSet<String>,
    /// The stamps of all other files.
    pub others: BTreeMap<String, Stamp>,
}

fn is_input(name: &str) -> bool {
    has_package_suffix(name) || name.ends_with(YANKED) || name.ends_with(SIGS) || name == PATCHES
}

impl Snapshot {
    pub fn take(store: &dyn Store) -> Result<Self> {
        let root = store.list("")?;
        let mut subdirs = BTreeSet::from_iter(root.folders);
        subdirs.retain(|name| is_subdir(name));
        subdirs.insert("noarch".into());

        let mut folders = Vec::new();
        for subdir in &subdirs {
            folders.push(subdir.clone());
            folders.push(format!("{subdir}/shards"));
        }
        folders.push(PAGES.into());

        // A map is built much faster from a sorted vector than by inserting.
        let mut inputs = Vec::new();
        let mut others = Vec::from_iter(root.files);
        for folder in folders {
            let holds_packages = subdirs.contains(&folder);
            for (name, stamp) in store.list(&folder)?.files {
                let key = format!("{folder}/{name}");
                if holds_packages && is_input(&name) {
                    inputs.push((key, stamp));
                } else {
                    others.push((key, stamp));
                }
            }
        }
        let marked = inputs
            .iter()
            .filter_map(|(key, _)| key.strip_suffix(YANKED));
        Ok(Self {
            subdirs,
            yanked: marked.map(str::to_owned).collect(),
            inputs: BTreeMap::from_iter(inputs),
            others: BTreeMap::from_iter(others),
        })
    }

    /// For a writer without a lock, whose stamps of the index must be older than its list of packages.
    /// Otherwise it could miss a new package, yet hold the stamp of the index that lists it, and overwrite that.
    pub fn take_unlocked(store: &dyn Store) -> Result<Self> {
        let earlier = Self::take(store)?;
        let later = Self::take(store)?;
        Ok(Self {
            others: earlier.others,
            ..later
        })
    }

    /// Each package's key and stamp.
    pub fn packages(&self) -> impl Iterator<Item = (&String, &Stamp)> {
        self.inputs
            .iter()
            .filter(|(key, _)| has_package_suffix(key))
    }

    pub fn is_yanked(&self, key: &str) -> bool {
        self.yanked.contains(key)
    }

    pub fn is_patched(&self, subdir: &str) -> bool {
        self.inputs.contains_key(&format!("{subdir}/{PATCHES}"))
    }
}
