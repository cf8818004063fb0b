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
    let names = BTreeSet::from_iter(entries.iter().map(Entry::name));
    broken_without(entries, &BTreeSet::new(), |_, spec| {
        names.contains(name_in(spec)) || is_imported(spec)
    })
}

/// `is_own` says whether a package's dependency is this channel's to meet.
fn broken_without<'a>(
    entries: &'a [Entry],
    gone: &BTreeSet<&str>,
    is_own: impl Fn(&Entry, &str) -> bool,
) -> BTreeMap<&'a str, &'a str> {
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
                let is_met = || offered.meet(package, spec) || !is_own(package, spec);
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
    // Clients without strict priority take from other channels what this one has never met.
    let before = Offered::new(entries.iter().filter(|entry| entry.is_live()));
    broken_without(entries, gone, |package, spec| before.meet(package, spec))
}

/// The dependencies that were other channels' to meet `before`, and that the names which are new `after` hide.
pub fn unmet_by_hiding<'a>(before: &'a [Entry], after: &[Entry]) -> Vec<Unmet<'a>> {
    let mut new_names = BTreeSet::from_iter(after.iter().map(Entry::name));
    for entry in before {
        new_names.remove(entry.name());
    }
    let packages = Vec::from_iter(before.iter().filter(|entry| entry.is_live()));
    unmet(
        &packages,
        &Vec::from_iter(after.iter().filter(|entry| entry.is_live())),
        &new_names,
    )
}

/// The dependencies of the packages with those `names` that the channel hides: it has their names, and no match.
pub fn unmet_within<'a>(entries: &'a [Entry], names: &BTreeSet<&str>) -> Vec<Unmet<'a>> {
    let live = Vec::from_iter(entries.iter().filter(|entry| entry.is_live()));
    let packages = Vec::from_iter(
        live.iter()
            .copied()
            .filter(|entry| names.contains(entry.name())),
    );
    let mut unmet = unmet(
        &packages,
        &live,
        &live.iter().map(|entry| entry.name()).collect(),
    );
    // No other channel has an imported build.
    unmet.retain(|unmet| !is_imported(unmet.spec));
    unmet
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
    fn a_dependent_counts_even_if_it_takes_something_from_elsewhere() {
        let entries = entries("stack-1-0: a; python 3.12.*\n a-1-0\n python-3.13-0");
        let dependents = dependents_of(&entries, &["linux-64/a-1-0.conda"].into());
        assert_eq!(dependents, [("linux-64/stack-1-0.conda", "a")].into());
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
