//! Which packages a channel can do without.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use rayon::prelude::*;
use repack_audit::{CUDA_TOOLKITS, declared_floor};

use super::closure::Closures;
use super::order::dependencies_first;
use super::variant::variant_of;
use crate::entry::{Entry, name_in, parse_spec};
use crate::names::file_name;
use crate::trash::Trashed;

/// Dependents first. `entries` have the yanked packages too, and `protected` has file names.
pub fn prunable<'a>(
    entries: &'a [Entry],
    keep: NonZeroUsize,
    protected: &BTreeSet<String>,
) -> Vec<&'a Entry> {
    let mut groups = BTreeMap::<_, Vec<&Entry>>::new();
    for entry in entries {
        let variant = variant_of(entry.record.build.as_str(), entry.record.build_number);
        groups
            .entry((entry.name(), entry.subdir(), variant, cuda_major(entry)))
            .or_default()
            .push(entry);
    }
    let mut kept = Vec::new();
    for group in groups.into_values() {
        // A yanked version does not count, or else it could push out the last good one.
        let live = group.iter().filter(|entry| entry.is_live());
        let versions = BTreeSet::from_iter(live.map(|entry| &entry.record.version));
        let oldest_kept = versions.into_iter().nth_back(keep.get() - 1);
        kept.extend(group.into_iter().filter(|entry| {
            oldest_kept.is_none_or(|oldest| entry.record.version >= *oldest)
                || protected.contains(entry.file())
        }));
    }
    if kept.len() == entries.len() {
        return Vec::new();
    }
    // With no preference, so that what a new environment would get stays.
    let closures = Closures::new(entries);
    let needed: BTreeSet<_> = kept
        .par_iter()
        .flat_map_iter(|root| closures.of(root, &BTreeSet::new()).into_keys())
        .collect();
    let mut unneeded = dependencies_first(
        entries
            .iter()
            .filter(|entry| !needed.contains(entry.key.as_str())),
    );
    unneeded.reverse();
    unneeded
}

/// conda-forge's CUDA libraries have the same build string for every major, and a site may need each.
fn cuda_major(entry: &Entry) -> Option<u32> {
    let floor = declared_floor(&entry.record.depends, &CUDA_TOOLKITS);
    floor.map(|release| release.major())
}

/// A dependency that no package meets.
pub struct Unmet<'a> {
    pub package: &'a Entry,
    pub spec: &'a str,
}

/// The dependencies of `packages` on one of `names` that none of `offered` meets.
pub(super) fn unmet<'a>(
    packages: &[&'a Entry],
    offered: &[&Entry],
    names: &BTreeSet<&str>,
) -> Vec<Unmet<'a>> {
    let mut unmet = Vec::new();
    for &package in packages {
        for spec in &package.record.depends {
            if names.contains(name_in(spec)) && !is_met(package, spec, offered) {
                unmet.push(Unmet { package, spec });
            }
        }
    }
    unmet
}

fn is_met(package: &Entry, spec: &str, offered: &[&Entry]) -> bool {
    let Ok(spec) = parse_spec(spec) else {
        return true;
    };
    let shares_platform = |other: &Entry| {
        other.subdir() == package.subdir() || [other.subdir(), package.subdir()].contains(&"noarch")
    };
    offered
        .iter()
        .any(|other| shares_platform(other) && other.matches(&spec))
}

/// The dependencies that only the packages at `removed` keys met.
pub fn unmet_without<'a>(entries: &'a [Entry], removed: &[String]) -> Vec<Unmet<'a>> {
    let live = entries.iter().filter(|entry| entry.is_live());
    let (gone, left): (Vec<_>, Vec<_>) = live.partition(|entry| removed.contains(&entry.key));
    let mut unmet = unmet(
        &left,
        &left,
        &gone.iter().map(|entry| entry.name()).collect(),
    );
    unmet.retain(|unmet| is_met(unmet.package, unmet.spec, &gone));
    unmet
}

/// The dependencies of the packages at `keys` that nothing meets, on names that the trash has.
pub fn unmet_by_trash<'a>(
    entries: &'a [Entry],
    keys: &[String],
    trash: &[Trashed],
) -> Vec<Unmet<'a>> {
    let live = Vec::from_iter(entries.iter().filter(|entry| entry.is_live()));
    let packages = Vec::from_iter(
        live.iter()
            .copied()
            .filter(|entry| keys.contains(&entry.key)),
    );
    // A name may have dashes, and the version and the build string have none.
    let names = trash
        .iter()
        .filter_map(|trashed| file_name(&trashed.package).rsplitn(3, '-').nth(2));
    unmet(&packages, &live, &names.collect())
}

#[cfg(test)]
mod tests {
    use super::super::examples::{entries, stems};
    use super::*;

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
        ] {
            let entries = entries(channel);
            let protected = BTreeSet::from(["locked-1-0.conda".to_owned()]);
            let pruned = prunable(&entries, keep.try_into().unwrap(), &protected);
            assert_eq!(stems(&pruned), expected, "{channel}");
        }
    }

    #[test]
    fn a_removal_breaks_only_what_it_alone_met() {
        let entries = entries("a-1-0: z 1.*\n b-1-0: z\n c-1-0: z 9.*\n z-1-0\n z-2-0");
        let broken = unmet_without(&entries, &["linux-64/z-1-0.conda".into()]);
        assert_eq!(
            stems(&Vec::from_iter(broken.iter().map(|unmet| unmet.package))),
            "a-1-0"
        );
    }
}
