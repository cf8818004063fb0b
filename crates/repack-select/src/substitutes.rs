//! The older builds of a dependency for which no kept one can stand in.
//!
//! Users install kept packages together, in more combinations than could be solved. What one of them asks of the
//! others is a demand: a dependency, a constraint, or its own presence. A kept build can stand in for another if it
//! conflicts with no demand that the other, and the package that needs them, could meet.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fixedbitset::FixedBitSet;
use repack_channel::{Entry, INTERPRETER, name_in};

use crate::platform::Platform;

/// The positions of the candidates that meet each spec of a platform, the oldest first.
pub(crate) struct Matches<'a>(HashMap<&'a str, Vec<usize>>);

impl<'a> Matches<'a> {
    pub fn new(platform: &'a Platform) -> Self {
        let mut matches = HashMap::new();
        for position in 0..platform.candidates.len() {
            let record = platform.record(position);
            for spec in record.depends.iter().chain(&record.constrains) {
                matches
                    .entry(spec.as_str())
                    .or_insert_with(|| platform.matching(spec));
            }
        }
        Self(matches)
    }

    fn of(&self, spec: &str) -> &[usize] {
        &self.0[spec]
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Demand {
    /// Candidates of one name, in order.
    allowed: Vec<usize>,
    /// Or else it holds only if that name is installed.
    needs_one: bool,
}

/// By name, each with its number.
struct Demands<'a> {
    by_name: HashMap<&'a str, BTreeMap<Demand, usize>>,
    count: usize,
}

impl<'a> Demands<'a> {
    fn of(platform: &'a Platform, matches: &Matches, kept: &BTreeSet<usize>) -> Self {
        let mut demands = Self {
            by_name: HashMap::new(),
            count: 0,
        };
        for &position in kept {
            let record = platform.record(position);
            if platform.candidates[position]
                .entry
                .is_some_and(Entry::is_live)
            {
                demands.add(record.name.as_normalized(), vec![position], true);
            }
            for (specs, needs_one) in [(&record.depends, true), (&record.constrains, false)] {
                for spec in specs {
                    demands.add(name_in(spec), matches.of(spec).to_vec(), needs_one);
                }
            }
        }
        // Users choose its version, whatever the kept packages ask for.
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        for (position, _) in platform.offered(INTERPRETER) {
            releases
                .entry(platform.record(position).version.as_major_minor())
                .or_default()
                .push(position);
        }
        for builds in releases.into_values() {
            demands.add(INTERPRETER, builds, true);
        }
        demands
    }

    fn add(&mut self, name: &'a str, allowed: Vec<usize>, needs_one: bool) {
        // Nothing can be installed beside the package that makes it.
        if allowed.is_empty() && needs_one {
            return;
        }
        let on_name = self.by_name.entry(name).or_default();
        on_name
            .entry(Demand { allowed, needs_one })
            .or_insert_with(|| {
                self.count += 1;
                self.count - 1
            });
    }

    /// The numbers of the demands on `name` that none of `builds` meets.
    fn unmet_by(&self, name: &str, builds: &[usize]) -> impl Iterator<Item = (&Demand, usize)> {
        let on_name = self.by_name.get(name).into_iter().flatten();
        on_name
            .filter(|(demand, _)| {
                !builds
                    .iter()
                    .any(|build| demand.allowed.binary_search(build).is_ok())
            })
            .map(|(demand, number)| (demand, *number))
    }
}

/// The demands that each candidate cannot be installed under. One that cannot be installed at all has every bit.
struct Conflicts {
    by_position: HashMap<usize, FixedBitSet>,
    all: FixedBitSet,
}

impl Conflicts {
    /// For `start` and all that they can lead to.
    fn new(
        platform: &Platform,
        matches: &Matches,
        demands: &Demands,
        start: BTreeSet<usize>,
    ) -> Self {
        // The last bit is no demand's.
        let mut all = FixedBitSet::with_capacity(demands.count + 1);
        all.insert_range(..);
        let mut conflicts = Self {
            by_position: HashMap::new(),
            all,
        };
        let reached = reach(platform, matches, start);
        for &position in &reached {
            let record = platform.record(position);
            let mut own = FixedBitSet::with_capacity(demands.count + 1);
            own.extend(
                demands
                    .unmet_by(record.name.as_normalized(), &[position])
                    .map(|(_, number)| number),
            );
            for spec in &record.constrains {
                let unmet = demands.unmet_by(name_in(spec), matches.of(spec));
                own.extend(
                    unmet
                        .filter(|(demand, _)| demand.needs_one)
                        .map(|(_, number)| number),
                );
            }
            conflicts.by_position.insert(position, own);
        }
        while conflicts.inherit(platform, matches, &reached) {}
        conflicts
    }

    /// Gives each candidate the conflicts that no choice for one of its dependencies avoids. Says whether any grew.
    fn inherit(&mut self, platform: &Platform, matches: &Matches, reached: &[usize]) -> bool {
        let mut has_grown = false;
        let mut unavoidable = HashMap::new();
        for position in reached.iter().rev() {
            for spec in &platform.record(*position).depends {
                let inherited = unavoidable
                    .entry(spec)
                    .or_insert_with(|| self.shared_by(matches.of(spec)));
                if let Some(own) = self.by_position.get_mut(position) {
                    has_grown |= !inherited.is_subset(own);
                    own.union_with(inherited);
                }
            }
        }
        has_grown
    }

    fn shared_by(&self, positions: &[usize]) -> FixedBitSet {
        let mut shared = self.all.clone();
        for position in positions {
            shared.intersect_with(&self.by_position[position]);
        }
        shared
    }
}

/// `start`, and then whatever their dependencies can lead to.
fn reach(platform: &Platform, matches: &Matches, start: BTreeSet<usize>) -> Vec<usize> {
    let mut reached = Vec::from_iter(start.iter().copied());
    let (mut seen, mut followed) = (start, BTreeSet::new());
    let mut next = 0;
    while let Some(&position) = reached.get(next) {
        next += 1;
        for spec in platform
            .record(position)
            .depends
            .iter()
            .filter(|spec| followed.insert(*spec))
        {
            reached.extend(matches.of(spec).iter().filter(|other| seen.insert(**other)));
        }
    }
    reached
}

/// What else must stay, as far as the present demands tell.
pub(crate) fn irreplaceable(
    platform: &Platform,
    matches: &Matches,
    kept: &BTreeSet<usize>,
) -> BTreeSet<usize> {
    let mut dependents = BTreeMap::<&str, Vec<usize>>::new();
    for &position in kept {
        for spec in &platform.record(position).depends {
            dependents.entry(spec).or_default().push(position);
        }
    }
    dependents.retain(|spec, _| matches.of(spec).iter().any(|build| !kept.contains(build)));

    let demands = Demands::of(platform, matches, kept);
    let start = dependents.values().flatten().copied().collect();
    let conflicts = Conflicts::new(platform, matches, &demands, start);
    let mut found = BTreeSet::new();
    for (spec, dependents) in dependents {
        let ruled_out = conflicts.shared_by(&dependents);
        let (mut staying, others): (Vec<usize>, Vec<usize>) = matches
            .of(spec)
            .iter()
            .partition(|build| kept.contains(build) || found.contains(*build));
        for build in others.into_iter().rev() {
            let tolerable = &conflicts.by_position[&build] | &ruled_out;
            let can_stand_in = |other: &usize| conflicts.by_position[other].is_subset(&tolerable);
            if tolerable != conflicts.all && !staying.iter().any(can_stand_in) {
                staying.push(build);
                found.insert(build);
            }
        }
    }
    found
}
