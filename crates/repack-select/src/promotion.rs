//! Which packages a promotion copies.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use rattler_conda_types::{MatchSpec, ParseMatchSpecError, StringMatcher};
use repack_channel::names::{file_name, has_package_suffix, is_named, last_two_parts};
use repack_channel::{COMES_WITH_PYTHON, Entry, Error, Result, name_in, parse_spec, variant_of};

use crate::closure::{Closures, own_platforms};
use crate::narrowing::Unknown;
use crate::newness::VersionRank;
use crate::order::dependencies_first;
use crate::unmet::{Offered, Unmet, broken, unmet};

/// The packages that a user names.
#[derive(Debug, Clone)]
pub enum Wanted {
    /// `[SUBDIR/]FILE`.
    File(String),
    Spec(Box<MatchSpec>),
}

impl FromStr for Wanted {
    type Err = ParseMatchSpecError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if has_package_suffix(file_name(text)) {
            return Ok(Self::File(last_two_parts(text).to_owned()));
        }
        Ok(Self::Spec(Box::new(parse_spec(text)?)))
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(file) => f.write_str(file),
            Self::Spec(spec) => spec.fmt(f),
        }
    }
}

impl Wanted {
    pub fn matches(&self, entry: &Entry) -> bool {
        match self {
            Self::File(file) => is_named(&entry.key, file),
            Self::Spec(spec) => entry.matches(spec),
        }
    }

    /// For each name and platform the newest version that matches, and of that the newest build of each variant.
    fn among<'a>(&self, source: &'a [Entry]) -> Result<Vec<&'a Entry>> {
        let mut matching = Vec::from_iter(source.iter().filter(|entry| self.matches(entry)));
        let is_known = !matching.is_empty();
        matching.retain(|entry| entry.is_live());
        if matching.is_empty() {
            return Err(match is_known {
                true => Error::unusable(
                    format!("all that matches `{self}` is yanked or revoked"),
                    "unyank it first",
                ),
                false => Error::unusable(
                    format!("no package matches `{self}`"),
                    "`repack search` shows what a channel has",
                ),
            });
        }
        matching.sort_by_cached_key(|entry| {
            let is_conda = entry.key.ends_with(".conda");
            (VersionRank::of(entry), entry.record.build_number, is_conda)
        });
        let mut versions = BTreeMap::new();
        let mut newest = BTreeMap::new();
        for entry in matching.into_iter().rev() {
            let record = &entry.record;
            let group = (entry.name(), entry.subdir());
            if **versions.entry(group).or_insert(&record.version) == record.version {
                let variant = variant_of(record.build.as_str(), record.build_number);
                newest.entry((group, variant)).or_insert(entry);
            }
        }
        Ok(newest.into_values().collect())
    }
}

fn is_imported(entry: &Entry) -> bool {
    repack_channel::is_imported(entry.record.build.as_str())
}

/// The source's copies of what the destination's clients have taken from other channels, under a name that `chosen`
/// will hide there.
fn needed_and_hidden<'a>(
    chosen: &BTreeMap<&str, &Entry>,
    source: &'a [Entry],
    destination: &[Entry],
) -> Vec<&'a Entry> {
    let copies = Offered::new(
        source
            .iter()
            .filter(|entry| entry.is_live() && !is_imported(entry)),
    );
    let newest_copy = |name: &str, is_wanted: &dyn Fn(&Entry) -> bool| {
        let copies = copies
            .named(name)
            .iter()
            .copied()
            .filter(|entry| is_wanted(entry));
        copies.max_by_key(|entry| (VersionRank::of(entry), entry.record.build_number))
    };
    let there = Vec::from_iter(
        destination
            .iter()
            .filter(|entry| entry.is_live() && is_imported(entry)),
    );
    let mut new_names = BTreeSet::from_iter(chosen.values().map(|entry| entry.name()));
    for entry in destination {
        new_names.remove(entry.name());
    }
    let arriving = Vec::from_iter(chosen.values().copied());
    let mut needed = Vec::new();
    for Unmet { package, spec } in unmet(&there, &arriving, &new_names) {
        needed.extend(newest_copy(name_in(spec), &|copy| {
            Offered::new([copy]).meet(package, spec)
        }));
    }
    // One stack's old release would reach every other environment.
    for own in arriving {
        if is_imported(own) && COMES_WITH_PYTHON.contains(&own.name()) {
            needed.extend(newest_copy(own.name(), &|copy| {
                VersionRank::of(copy) > VersionRank::of(own)
            }));
        }
    }
    needed
}

/// What `roots` need of the `source`, if they take some of its names from another channel. Copies would hide those.
fn with_other_channels<'a>(
    roots: &[&Entry],
    source: &'a [Entry],
    present: &BTreeSet<&str>,
) -> BTreeMap<&'a str, &'a Entry> {
    let needed_among = |entries: &[Entry]| {
        let platforms = own_platforms(entries, Unknown::IsMet);
        let closures = Closures::new(&platforms, present);
        let needed = closures
            .of_all(roots)
            .into_keys()
            .chain(closures.of_each(roots).into_keys());
        let keys = BTreeSet::from_iter(needed);
        Vec::from_iter(
            source
                .iter()
                .filter(|entry| keys.contains(entry.key.as_str())),
        )
    };
    let live = Vec::from_iter(source.iter().filter(|entry| entry.is_live()));
    let unmet = unmet(
        &needed_among(source),
        &live,
        &source.iter().map(Entry::name).collect(),
    );
    let foreign = BTreeSet::from_iter(unmet.iter().map(|unmet| name_in(unmet.spec)));
    let rest = source
        .iter()
        .filter(|entry| !foreign.contains(entry.name()));
    let needed = needed_among(&Vec::from_iter(rest.cloned()));
    needed
        .into_iter()
        .map(|entry| (entry.key.as_str(), entry))
        .collect()
}

pub struct Promotion<'a> {
    /// Dependencies first, with those that the destination has already.
    pub packages: Vec<&'a Entry>,
    /// Dependencies on one of the source's names that neither channel can meet.
    pub unmet: Vec<Unmet<'a>>,
}

impl<'a> Promotion<'a> {
    /// Both lists have the yanked packages too. A dependency that the destination meets is not moved to a newer build.
    pub fn plan(wanted: &[Wanted], source: &'a [Entry], destination: &[Entry]) -> Result<Self> {
        let live = || destination.iter().filter(|entry| entry.is_live());
        let present = BTreeSet::from_iter(live().map(|entry| entry.key.as_str()));
        let mut roots = Vec::new();
        for wanted in wanted {
            roots.extend(wanted.among(source)?);
        }
        let broken = broken(source);
        let (mixed, whole): (Vec<&Entry>, Vec<&Entry>) = roots
            .iter()
            .partition(|root| broken.contains_key(root.key.as_str()));
        // A dependency that cannot be installed from the source is no choice for a package that can.
        let platforms = own_platforms(
            source,
            if broken.is_empty() {
                Unknown::IsMet
            } else {
                Unknown::IsUnmet
            },
        );
        let closures = Closures::new(&platforms, &present);
        // One may constrain what another needs.
        let mut chosen = closures.of_all(&whole);
        chosen.extend(closures.of_each(&whole));
        if !mixed.is_empty() {
            chosen.extend(with_other_channels(&mixed, source, &present));
        }
        chosen.extend(closures.of_each(&needed_and_hidden(&chosen, source, destination)));
        let packages = dependencies_first(chosen.into_values());
        let offered = Vec::from_iter(packages.iter().copied().chain(live()));
        let names = BTreeSet::from_iter(source.iter().map(Entry::name));
        let unmet = unmet(&packages, &offered, &names);
        // Another channel may have some version of a name, but not this channel's very build.
        let pins_withdrawn = |unmet: &&Unmet| {
            let spec = parse_spec(unmet.spec)
                .ok()
                .filter(|spec| matches!(spec.build, Some(StringMatcher::Exact(_))));
            spec.is_some_and(|spec| {
                source
                    .iter()
                    .any(|entry| !entry.is_live() && entry.matches(&spec))
            })
        };
        if let Some(Unmet { package, spec }) = unmet.iter().find(pins_withdrawn) {
            let cause = format!("{} needs `{spec}`, which is yanked or revoked", package.key);
            return Err(Error::unusable(
                cause,
                "unyank that, or promote another build",
            ));
        }
        Ok(Self { packages, unmet })
    }

    /// Fails if the `destination` would refuse one of the packages, or hide it.
    pub fn check(&self, destination: &[Entry], force: bool) -> Result<()> {
        let by_key = BTreeMap::from_iter(destination.iter().map(|entry| (&entry.key, entry)));
        for package in &self.packages {
            let Some(there) = by_key.get(&package.key) else {
                continue;
            };
            if !there.is_live() {
                let cause = format!("{} is yanked or revoked there", package.key);
                return Err(Error::unusable(
                    cause,
                    "unyank it, or promote another build",
                ));
            }
            if there.record.sha256 != package.record.sha256 && !force {
                return Err(Error::Taken(package.key.clone()));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{entries, stems};

    #[test]
    fn a_package_brings_what_it_needs_and_no_more() {
        // What is wanted, the source, the destination, and what is promoted.
        for (wanted, source, destination, expected) in [
            ("a", "a-1-0\n a-2-x_0\n a-2-x_1\n a-2-y_0\n a-3-x_0!\n win-64/a-1-0", "", "a-2-x_1 a-2-y_0 win-64/a-1-0"),
            ("a-1-0.conda", "a-1-0: z <3; python\n a-2-0\n z-1-0\n z-2-0\n z-3-0", "", "z-2-0 a-1-0"),
            ("a", "a-1-0: z\n z-1-0\n z-2-0", "z-1-0", "z-1-0 a-1-0"),
            ("a", "a-1-0: z >=2\n z-1-0\n z-2-0", "z-1-0", "z-2-0 a-1-0"),
            ("a", "a-1-0: b; z <2\n b-1-0: z\n b-2-0: z >=2\n z-1-0\n z-2-0", "", "z-1-0 b-1-0 a-1-0"),
            (
                "a",
                "a-1-0: z; cuda >11,<13\n z-1-new_0: cuda 12.4.*\n z-2-old_0: cuda >=10.2,<11",
                "",
                "z-1-new_0 a-1-0",
            ),
            (
                "a",
                "noarch/a-1-0: z; python >=3.11\n z-1-py310_0: python 3.10.*\n z-1-py311_0: python 3.11.*
                z-1-py312_0: python 3.12.*\n win-64/z-1-0",
                "",
                "z-1-py311_0 z-1-py312_0 win-64/z-1-0 noarch/a-1-0",
            ),
            ("a", "a-1-0: b; z <2\n b-1-0: a; z >1\n z-1-0\n z-2-0", "", "z-1-0 z-2-0 b-1-0 a-1-0"),
        ] {
            let [source, destination] = [source, destination].map(entries);
            let promotion = Promotion::plan(&[wanted.parse().unwrap()], &source, &destination).unwrap();
            assert_eq!(stems(&promotion.packages), expected);
            assert!(promotion.unmet.is_empty(), "{expected}");
        }
    }

    #[test]
    fn packages_that_are_promoted_together_can_be_installed_together() {
        let source = entries("d-1-0: z !=3\n e-1-0: z !=2\n z-1-0\n z-2-0\n z-3-0");
        let wanted = ["d", "e"].map(|name| name.parse().unwrap());
        let promotion = Promotion::plan(&wanted, &source, &[]).unwrap();
        assert!(stems(&promotion.packages).contains("z-1-0"));
    }

    #[test]
    fn a_dependency_that_is_yanked_is_named() {
        let source = entries("a-1-0: z 1 0\n z-1-0!");
        let refused = Promotion::plan(&["a".parse().unwrap()], &source, &[]).err();
        assert!(
            refused
                .unwrap()
                .to_string()
                .contains("needs `z 1 0`, which is yanked")
        );

        // Another channel may have this one.
        let source = entries("a-1-0: z 1; python\n z-1-0!");
        let promotion = Promotion::plan(&["a".parse().unwrap()], &source, &[]).unwrap();
        assert_eq!(stems(&promotion.packages), "a-1-0");
        assert_eq!(
            Vec::from_iter(promotion.unmet.iter().map(|unmet| unmet.spec)),
            ["z 1"]
        );
    }
}
