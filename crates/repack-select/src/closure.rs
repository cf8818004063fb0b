//! What a package needs from its own channel, found by solving as if the other channels had all the rest.

use std::collections::{BTreeMap, BTreeSet};

use repack_channel::Entry;

use crate::narrowing::Unknown;
use crate::platform::{Platform, platforms_of};

/// For each platform that the channel has.
pub(crate) struct Closures<'a>(Vec<Platform<'a>>);

impl<'a> Closures<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        let platform = |subdir| Platform::new(subdir, entries, None, Unknown::IsMet);
        Self(platforms_of(entries).into_iter().map(platform).collect())
    }

    /// With `root` itself, by key. Where a dependency leaves a choice, one of `preferred` keys wins.
    pub fn of(&self, root: &'a Entry, preferred: &BTreeSet<&str>) -> BTreeMap<&'a str, &'a Entry> {
        let members = self.0.iter().flat_map(|platform| {
            let closure = platform
                .position_of(root)
                .map(|root| platform.closure(root, preferred));
            platform.entries(closure.unwrap_or_default())
        });
        members
            .chain([root])
            .map(|entry| (entry.key.as_str(), entry))
            .collect()
    }

    /// What one environment with all of `roots` needs, on each platform that has several of their names.
    pub fn of_all(
        &self,
        roots: &[&Entry],
        preferred: &BTreeSet<&str>,
    ) -> BTreeMap<&'a str, &'a Entry> {
        let members = self
            .0
            .iter()
            .flat_map(|platform| platform.entries(platform.joint_closure(roots, preferred)));
        members.map(|entry| (entry.key.as_str(), entry)).collect()
    }
}
