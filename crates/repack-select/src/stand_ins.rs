//! Stand-ins for the packages that other channels supply.
//!
//! A build for CUDA 12 must not be given a dependency's build for CUDA 11, although `cuda-version` is not in the
//! channel. Where two ranges of versions overlap, one of their bounds lies in both, so those are all that a solve needs.

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::{Version, VersionSpec};

/// By name.
#[derive(Default)]
pub(crate) struct StandIns(BTreeMap<String, BTreeSet<Version>>);

impl StandIns {
    /// Says whether one of them now lies in `range`.
    pub fn add(&mut self, name: &str, range: &VersionSpec) -> bool {
        let mut bounds = BTreeSet::from([Version::major(0)]);
        add_bounds(range, &mut bounds);
        let is_met = bounds.iter().any(|version| range.matches(version));
        self.0.entry(name.to_owned()).or_default().extend(bounds);
        is_met
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Version)> {
        let each = self.0.iter();
        each.flat_map(|(name, versions)| versions.iter().map(|version| (name.as_str(), version)))
    }
}

fn add_bounds(range: &VersionSpec, bounds: &mut BTreeSet<Version>) {
    let bound = match range {
        VersionSpec::Range(_, version) | VersionSpec::Exact(_, version) => version,
        VersionSpec::StrictRange(_, version) => version.as_ref(),
        VersionSpec::Group(_, parts) => {
            return parts.iter().for_each(|part| add_bounds(part, bounds));
        }
        VersionSpec::None | VersionSpec::Any => return,
    };
    bounds.insert(bound.clone());
    // For a range that leaves its bound out.
    if !range.matches(bound) {
        bounds.extend(format!("{bound}.0.1").parse());
    }
}
