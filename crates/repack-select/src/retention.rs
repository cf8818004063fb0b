//! Which packages a channel can do without.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use repack_audit::declared_floor;
use repack_channel::{Entry, lineage_of};
use repack_gpu::cuda;

use crate::greedy::is_tracked;
use crate::narrowing::Unknown;
use crate::newness::VersionRank;
use crate::order::dependencies_first;
use crate::platform::{Platform, platforms_of};
use crate::solves::Solves;
use crate::substitutes::{Matches, irreplaceable};
use crate::unmet::broken;

/// What a channel keeps for its own sake.
pub struct Retention<'a> {
    /// How many versions of each name and variant.
    pub keep: NonZeroUsize,
    /// File names.
    pub protected: &'a BTreeSet<String>,
}

impl Retention<'_> {
    /// Dependents first. `entries` have the yanked packages too.
    ///
    /// `outside` has, for each platform, what the kept packages can reach in the channels that clients use beside this
    /// one. `None` means that there are none to be read.
    pub fn prunable<'a>(
        &self,
        entries: &'a [Entry],
        outside: Option<&'a BTreeMap<String, Vec<Entry>>>,
    ) -> Vec<&'a Entry> {
        let roots = self.roots(entries);
        if roots.len() == entries.len() {
            return Vec::new();
        }
        let mut needed = BTreeSet::from_iter(roots.iter().map(|entry| entry.key.as_str()));
        let platforms: Vec<(&str, Option<&[Entry]>)> = match outside {
            Some(outside) => outside
                .iter()
                .map(|(subdir, theirs)| (subdir.as_str(), Some(&theirs[..])))
                .collect(),
            None => platforms_of(entries)
                .into_iter()
                .map(|subdir| (subdir, None))
                .collect(),
        };
        for (subdir, outside) in platforms {
            // Whether clients find what we know nothing of, what they need must stay.
            for unknown in [Unknown::IsMet, Unknown::IsUnmet] {
                let platform = Platform::new(subdir, entries, outside, unknown);
                for platform in [&platform].into_iter().chain(&platform.with_installer()) {
                    let entries = platform.entries(needed_by(&roots, platform));
                    needed.extend(entries.map(|entry| entry.key.as_str()));
                }
                if !platform.has_unknown {
                    break;
                }
            }
        }
        let mut unneeded = dependencies_first(
            entries
                .iter()
                .filter(|entry| !needed.contains(entry.key.as_str())),
        );
        unneeded.reverse();
        unneeded
    }

    /// The packages that stay even if nothing needs them.
    pub fn roots<'a>(&self, entries: &'a [Entry]) -> Vec<&'a Entry> {
        let mut groups = BTreeMap::<_, Vec<&Entry>>::new();
        for entry in entries {
            let variant = lineage_of(entry.record.build.as_str(), entry.record.build_number);
            groups
                .entry((
                    entry.name(),
                    entry.subdir(),
                    variant,
                    cuda_major(entry),
                    entry.system(),
                ))
                .or_default()
                .push(entry);
        }
        let broken = broken(entries);
        let mut kept = Vec::new();
        for group in groups.into_values() {
            // A yanked version does not count, or else it could push out the last good one.
            let live = group.iter().filter(|entry| entry.is_live());
            let versions = BTreeSet::from_iter(live.map(|entry| VersionRank::of(entry)));
            let oldest_kept = versions.into_iter().nth_back(self.keep.get() - 1);
            // If the newer ones are broken or must be asked for, clients get this one.
            let sound = group
                .iter()
                .filter(|entry| entry.is_live() && !broken.contains_key(entry.key.as_str()));
            let best = sound
                .map(|entry| (!is_tracked(&entry.record), VersionRank::of(entry)))
                .max();
            kept.extend(group.into_iter().filter(|entry| {
                oldest_kept
                    .as_ref()
                    .is_none_or(|oldest| VersionRank::of(entry) >= *oldest)
                    || best
                        .as_ref()
                        .is_some_and(|(_, best)| VersionRank::of(entry) == *best)
                    || self.protected.contains(entry.file())
            }));
        }
        kept
    }
}

/// With the roots themselves.
fn needed_by(roots: &[&Entry], platform: &Platform) -> BTreeSet<usize> {
    let roots = Vec::from_iter(roots.iter().filter_map(|root| platform.position_of(root)));
    let matches = Matches::new(platform);
    // With no preference, so that what a new environment would get stays.
    let none = BTreeSet::new();
    let solves = Solves::new(platform, &none);
    let mut kept = BTreeSet::new();
    let mut new = BTreeSet::from_iter(roots);
    while !new.is_empty() {
        let is_own = |position: &usize| platform.candidates[*position].entry.is_some();
        kept.extend(
            solves
                .closures(&Vec::from_iter(new.iter().copied().filter(is_own)))
                .ones(),
        );
        kept.extend(new);
        new = irreplaceable(platform, &matches, &kept);
    }
    kept
}

/// conda-forge's CUDA libraries have the same build string for every major, and a site may need each.
fn cuda_major(entry: &Entry) -> Option<u32> {
    let floor = declared_floor(&entry.record.depends, &cuda::TOOLKITS);
    floor.map(|release| release.major())
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;
    use crate::examples::{entries, stems};

    #[test]
    fn old_versions_go_unless_they_are_needed() {
        // How many to keep, the channel, and what goes.
        for (keep, channel, expected) in [
            (2, "a-1.9-0\n a-1.10-0\n a-1.10-1\n a-1.11-0", "a-1.9-0"),
            (1, "a-1-x_0\n a-1-y_0\n a-2-y_3\n win-64/a-1-y_0", "a-1-y_0"),
            (
                1,
                "a-1-0: cuda-version 12.*\n a-2-0: cuda-version >=12.9\n a-3-0: cuda-version 13.*",
                "a-1-0",
            ),
            (1, "a-1-0!\n a-2-0\n a-3-0!\n b-1-0!\n b-2-0!", "a-1-0"),
            (
                1,
                "a-1-0: z 1.*\n a-2-0: z <4\n z-1-0\n z-2-0\n z-3-0\n z-4-0",
                "a-1-0 z-2-0 z-1-0",
            ),
            (
                1,
                "a-1-0: b; z <2\n b-1-0: z\n b-2-0: z >=2\n z-1-0\n z-2-0",
                "",
            ),
            (
                1,
                "a-1-0: z; cuda 11.*\n z-1-0: cuda 11.*\n z-2-0: cuda 12.*",
                "",
            ),
            (1, "locked-1-0: z 1.*\n locked-2-0\n z-1-0\n z-2-0", ""),
            // An imported build's hash is that of its wheel.
            (
                1,
                "a-1-py311_whl_h1111111_0\n a-1-py312_whl_h2222222_0\n a-2-py312_whl_h3333333_0",
                "a-1-py312_whl_h2222222_0",
            ),
            (
                1,
                "a-1-py_whl_h1111111_sm90_0\n a-2-py_whl_h2222222_sm90_0\n a-3-py_whl_h3333333_0",
                "a-1-py_whl_h1111111_sm90_0",
            ),
            // conda and mamba add pip, and pixi does not.
            (
                1,
                "a-1-0: python 3.9.*\n python-3.9-0\n python-3.12-0\n pip-1-0: python\n pip-2-0: python\n pip-3-0: python >=3.10",
                "pip-1-0",
            ),
            (
                1,
                "a-1-0: python 3.9.*\n python-3.9-0: z <2\n python-3.12-0\n pip-3-0: python >=3.10\n z-1-0\n z-2-0",
                "",
            ),
            // Together with other kept packages.
            (
                1,
                "a-1-0: z\n b-1-0: !z <3\n c-1-0: !z !=2\n z-0-0\n z-1-0\n z-2-0\n z-3-0",
                "z-0-0",
            ),
            (
                1,
                "a-1-0: m\n b-1-0: z <2\n m-0-0: z\n m-1-0: z\n m-2-0: z >=2\n z-1-0\n z-2-0",
                "m-0-0",
            ),
            (
                1,
                "a-1-0: m\n b-1-0: other <2\n m-1-0: other\n m-2-0: other >=2",
                "",
            ),
            (
                1,
                "a-1-0: z !=4\n b-1-0: z !=3; m\n m-1-0\n m-2-0: !z >=3\n z-2-0\n z-3-0\n z-4-0",
                "",
            ),
            // For each Python that the kept package allows.
            (
                1,
                "a-1-0: z; python >=3.9\n z-1-0: python >=3.9\n z-2-0: python >=3.12",
                "",
            ),
            (
                1,
                "a-1-0: z; python >=3.12\n z-1-0: python >=3.9\n z-2-0: python >=3.12",
                "z-1-0",
            ),
            // The newest build may be broken.
            (
                1,
                "a-1-0: m\n m-0-0\n m-1-0\n m-2-0: z 9.*\n z-1-0",
                "m-0-0",
            ),
        ] {
            let entries = entries(channel);
            let pruned = retention(keep).prunable(&entries, None);
            assert_eq!(stems(&pruned), expected, "{channel}");
        }
    }

    fn retention(keep: usize) -> Retention<'static> {
        static PROTECTED: LazyLock<BTreeSet<String>> =
            LazyLock::new(|| ["locked-1-0.conda".into()].into());
        Retention {
            keep: keep.try_into().unwrap(),
            protected: &PROTECTED,
        }
    }

    #[test]
    fn what_is_needed_through_another_channel_stays() {
        // The channel, the other one, and what goes.
        for (channel, other, expected) in [
            (
                "a-1-0: m\n z-1-0\n z-2-0\n z-3-0",
                "m-1-0: n\n n-1-0: z <3",
                "z-1-0",
            ),
            (
                "a-1-0: m\n z-1-0\n z-2-0",
                "m-1-0: z 1.*\n m-2-0: z 2.*",
                "z-1-0",
            ),
            (
                "a-1-0: m\n b-1-0: m <2\n z-1-0\n z-2-0",
                "m-1-0: z 1.*\n m-2-0: z 2.*",
                "",
            ),
            (
                "a-1-0: m\n z-1-0\n z-2-0",
                "m-1-0: z 1.*\n m-2-0: z 3.*",
                "",
            ),
            ("a-1-0: z\n z-1-0: m 1.*\n z-2-0: m 2.*", "m-1-0", ""),
            (
                "a-1-0: z\n z-1-0: m 1.*\n z-2-0: m 2.*",
                "m-1-0\n m-2-0",
                "z-1-0",
            ),
        ] {
            let (entries, outside) = (
                entries(channel),
                BTreeMap::from([("linux-64".into(), entries(other))]),
            );
            assert_eq!(
                stems(&retention(1).prunable(&entries, Some(&outside))),
                expected,
                "{channel}"
            );
        }
    }

    /// It takes two names or more.
    fn can_be_installed(wanted: &[&Entry], channel: &[Entry]) -> bool {
        let platform = Platform::new("linux-64", channel, Some(&[]), Unknown::IsUnmet);
        !Solves::new(&platform, &BTreeSet::new())
            .joint_closure(wanted)
            .is_empty()
    }

    #[test]
    fn kept_packages_that_could_be_installed_together_still_can() {
        let (mut sets, mut pruned_in_all) = (0, 0);
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut lines = vec!["none-1-0".to_owned()];
            for (name, version) in
                (0..5).flat_map(|name| (1..=4).map(move |version| (name, version)))
            {
                let mut specs = Vec::new();
                for other in (0..name)
                    .filter(|_| random.u8(..3) == 0)
                    .collect::<Vec<_>>()
                {
                    let kind = if random.u8(..4) == 0 { "!" } else { "" };
                    let operator = random.choice([">=", ">=", "<=", "==", "!="]).unwrap();
                    specs.push(format!("{kind}p{other} {operator}{}", random.u8(1..=4)));
                }
                let colon = if specs.is_empty() { "" } else { ": " };
                lines.push(format!("p{name}-{version}-0{colon}{}", specs.join("; ")));
            }
            let before = entries(&lines.join("\n"));
            let pruned = retention(1).prunable(&before, None);
            pruned_in_all += pruned.len();
            let mut after = before.clone();
            after.retain(|entry| pruned.iter().all(|gone| gone.key != entry.key));
            let roots = retention(1).roots(&before);
            for members in 0..1 << roots.len() {
                let chosen = roots
                    .iter()
                    .enumerate()
                    .filter(|(bit, _)| members >> bit & 1 == 1);
                let wanted = Vec::from_iter(chosen.map(|(_, root)| *root));
                if can_be_installed(&wanted, &before) {
                    sets += 1;
                    assert!(
                        can_be_installed(&wanted, &after),
                        "seed {seed}: {} without {}",
                        stems(&wanted),
                        stems(&pruned)
                    );
                }
            }
        }
        assert!(
            sets > 1000 && pruned_in_all > 1000,
            "{sets} and {pruned_in_all}"
        );
    }
}
