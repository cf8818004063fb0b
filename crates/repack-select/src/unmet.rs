//! Dependencies that a change leaves without a package.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rattler_conda_types::MatchSpec;
use repack_channel::names::package_name;
use repack_channel::{Entry, Trashed, is_imported, name_in, parse_spec, version_window};

/// A dependency that no package meets.
pub struct Unmet<'a> {
    pub package: &'a Entry,
    pub spec: &'a str,
}

/// The dependencies of `packages` on one of `names` that none of `offered` meets.
pub(crate) fn unmet<'a>(
    packages: &[&'a Entry],
    offered: &[&Entry],
    names: &BTreeSet<&str>,
) -> Vec<Unmet<'a>> {
    let offered = Offered::new(offered.iter().copied());
    let mut unmet = Vec::new();
    for &package in packages {
        for spec in &package.record.depends {
            if names.contains(name_in(spec)) && !offered.meet(package, spec) {
                unmet.push(Unmet { package, spec });
            }
        }
    }
    unmet
}

/// By name, the oldest first.
pub(crate) struct Offered<'a>(HashMap<&'a str, Vec<&'a Entry>>);

impl<'a> Offered<'a> {
    pub fn new(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for entry in entries {
            by_name.entry(entry.name()).or_default().push(entry);
        }
        for builds in by_name.values_mut() {
            builds.sort_by_key(|entry| entry.recency());
        }
        Self(by_name)
    }

    pub fn named(&self, name: &str) -> &[&'a Entry] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Those that may meet `spec`, which is on `name`.
    pub fn within(&self, name: &str, spec: &MatchSpec) -> &[&'a Entry] {
        let builds = self.named(name);
        let version_of = |entry: &&'a Entry| Some(entry.record.version.version());
        &builds[version_window(builds, &version_of, spec.version.as_ref())]
    }

    pub fn meet(&self, package: &Entry, text: &str) -> bool {
        let Ok(spec) = parse_spec(text) else {
            return true;
        };
        let shares_platform = |other: &Entry| {
            other.subdir() == package.subdir()
                || [other.subdir(), package.subdir()].contains(&"noarch")
        };
        let mut builds = self.within(&name_in(text).to_lowercase(), &spec).iter();
        builds.any(|other| shares_platform(other) && other.matches(&spec))
    }
}

/// The live packages that need, directly or not, what this channel ought to have and does not offer. By key, with a spec.
pub(crate) fn broken(entries: &[Entry]) -> BTreeMap<&str, &str> {
    broken_without(entries, &BTreeSet::new())
}

fn broken_without<'a>(entries: &'a [Entry], gone: &BTreeSet<&str>) -> BTreeMap<&'a str, &'a str> {
    let names = BTreeSet::from_iter(entries.iter().map(Entry::name));
    let is_own = |spec: &str| names.contains(name_in(spec)) || is_imported(spec);
    let mut sound = Vec::from_iter(
        entries
            .iter()
            .filter(|entry| entry.is_live() && !gone.contains(entry.key.as_str())),
    );
    let mut broken = BTreeMap::new();
    loop {
        let offered = Offered::new(sound.iter().copied());
        let mut verdicts = HashMap::new();
        let before = sound.len();
        sound.retain(|&package| {
            let unmet = package.record.depends.iter().find(|&spec| {
                let is_met = || !is_own(spec) || offered.meet(package, spec);
                !*verdicts
                    .entry((package.subdir(), spec))
                    .or_insert_with(is_met)
            });
            broken.extend(unmet.map(|spec| (package.key.as_str(), spec.as_str())));
            unmet.is_none()
        });
        if sound.len() == before {
            return broken;
        }
    }
}

/// The other packages that can be installed only with those at the keys in `gone`. By key, with the spec that fails.
pub fn dependents_of<'a>(
    entries: &'a [Entry],
    gone: &BTreeSet<&str>,
) -> BTreeMap<&'a str, &'a str> {
    let before = broken(entries);
    let mut after = broken_without(entries, gone);
    after.retain(|key, _| !before.contains_key(key));
    after
}

/// The dependencies that only the packages at `removed` keys met.
pub fn unmet_without<'a>(entries: &'a [Entry], removed: &[String]) -> Vec<Unmet<'a>> {
    let removed = BTreeSet::from_iter(removed);
    let live = entries.iter().filter(|entry| entry.is_live());
    let (gone, left): (Vec<_>, Vec<_>) = live.partition(|entry| removed.contains(&entry.key));
    let mut unmet = unmet(
        &left,
        &left,
        &gone.iter().map(|entry| entry.name()).collect(),
    );
    let gone = Offered::new(gone);
    unmet.retain(|unmet| gone.meet(unmet.package, unmet.spec));
    unmet
}

/// The dependencies of the packages at `keys` that nothing meets, on names that the trash has.
pub fn unmet_by_trash<'a>(
    entries: &'a [Entry],
    keys: &[String],
    trash: &[Trashed],
) -> Vec<Unmet<'a>> {
    let keys = BTreeSet::from_iter(keys);
    let live = Vec::from_iter(entries.iter().filter(|entry| entry.is_live()));
    let packages = Vec::from_iter(
        live.iter()
            .copied()
            .filter(|entry| keys.contains(&entry.key)),
    );
    let names = trash.iter().map(|trashed| package_name(&trashed.package));
    unmet(&packages, &live, &names.collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{entries, stems};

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
