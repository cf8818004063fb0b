//! What packages need from their own channel, found by solving as if the other channels had all the rest.

use std::collections::{BTreeMap, BTreeSet};

use repack_channel::Entry;

use crate::narrowing::Unknown;
use crate::platform::{Platform, platforms_of};
use crate::solves::Solves;

/// For each platform that the channel has.
pub(crate) fn own_platforms(entries: &[Entry], unknown: Unknown) -> Vec<Platform<'_>> {
    let platform = |subdir| Platform::new(subdir, entries, None, unknown);
    platforms_of(entries).into_iter().map(platform).collect()
}

pub(crate) struct Closures<'p, 'a>(pub Vec<Solves<'p, 'a>>);

impl<'p, 'a> Closures<'p, 'a> {
    /// The builds at the `preferred` keys are taken where they will do.
    pub fn new(platforms: &'p [Platform<'a>], preferred: &'p BTreeSet<&str>) -> Self {
        Self(
            platforms
                .iter()
                .map(|platform| Solves::new(platform, preferred))
                .collect(),
        )
    }

    /// What each of `roots` needs by itself, with the roots, by key.
    pub fn of_each(&self, roots: &[&'a Entry]) -> BTreeMap<&'a str, &'a Entry> {
        let members = self.0.iter().flat_map(|solves| {
            let platform = solves.platform;
            let here = Vec::from_iter(roots.iter().filter_map(|root| platform.position_of(root)));
            platform.entries(solves.closures(&here).into_ones())
        });
        members
            .chain(roots.iter().copied())
            .map(|entry| (entry.key.as_str(), entry))
            .collect()
    }

    /// What one environment with all of `roots` needs, on each platform that has several of their names.
    pub fn of_all(&self, roots: &[&Entry]) -> BTreeMap<&'a str, &'a Entry> {
        let members = self
            .0
            .iter()
            .flat_map(|solves| solves.platform.entries(solves.joint_closure(roots)));
        members.map(|entry| (entry.key.as_str(), entry)).collect()
    }
}
