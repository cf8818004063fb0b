//! One look at everything in a channel.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::names::{PAGES, PATCHES, YANKED, has_package_suffix, is_subdir};
use crate::store::{Stamp, Store};

pub(crate) struct Snapshot {
    /// Always with noarch.
    pub subdirs: BTreeSet<String>,
    /// The stamps of packages, yank marks and patch instructions, by key.
    pub inputs: BTreeMap<String, Stamp>,
    /// The stamps of all other files.
    pub others: BTreeMap<String, Stamp>,
}

impl Snapshot {
    /// Without a lock, a stamp must be older than the listing that it is compared with. Otherwise a
    /// writer could miss a new package, yet hold the stamp of the index that lists it, and overwrite that.
    pub fn take(store: &dyn Store, is_locked: bool) -> Result<Self> {
        let first = Self::list(store)?;
        if is_locked {
            return Ok(first);
        }
        Ok(Self {
            others: first.others,
            ..Self::list(store)?
        })
    }

    fn list(store: &dyn Store) -> Result<Self> {
        let root = store.list("")?;
        let subdirs = root
            .folders
            .into_iter()
            .filter(|name| is_subdir(name))
            .chain(["noarch".into()])
            .collect::<BTreeSet<_>>();
        let (mut inputs, mut others) = (Vec::new(), Vec::from_iter(root.files));
        let folders = subdirs
            .iter()
            .flat_map(|subdir| [subdir.clone(), format!("{subdir}/shards")])
            .chain([PAGES.into()]);
        for folder in folders {
            for (name, stamp) in store.list(&folder)?.files {
                let is_input = subdirs.contains(&folder)
                    && (has_package_suffix(&name) || name.ends_with(YANKED) || name == PATCHES);
                if is_input { &mut inputs } else { &mut others }
                    .push((format!("{folder}/{name}"), stamp));
            }
        }
        Ok(Self {
            subdirs,
            inputs: inputs.into_iter().collect(),
            others: others.into_iter().collect(),
        })
    }

    /// Each package's key and stamp.
    pub fn packages(&self) -> impl Iterator<Item = (&String, &Stamp)> {
        self.inputs
            .iter()
            .filter(|(key, _)| has_package_suffix(key))
    }
}
