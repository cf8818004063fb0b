//! Finding builds of the channel that can be installed together with a given one.
//!
//! Every index run asks this of every build, and a general solver takes milliseconds for each. This search tries a
//! solver's first choices, which mostly fit. After a dead end it returns to the last choice that had a part in it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::facts::Needs;
use super::graph::{Dependency, Graph, InGraph};
use crate::entry::name_in;

/// The problem is NP-complete, and one package must not hold up an index.
const MAX_DEAD_ENDS: usize = 10_000;

/// Bounds on one name that cannot all hold.
#[derive(Hash, Serialize)]
pub(super) struct Conflict<'g> {
    /// Each with the name of the package that sets it.
    bounds: Vec<(&'g str, &'g str)>,
    /// False if the search gave up.
    is_certain: bool,
}

#[derive(Hash)]
pub(super) struct Total {
    pub bytes: u64,
    pub dependencies: usize,
    pub needs: Needs,
}

/// A build, and one build of each name that it needs from this channel.
pub(super) struct Environment<'g, 'a> {
    graph: &'g Graph<'a>,
    platform: &'a str,
    /// In the order in which they were chosen, which is breadth first.
    members: Vec<Member>,
    demands: Vec<Demand>,
    names: FxHashMap<usize, Name>,
}

struct Member {
    node: usize,
    first_demand: usize,
}

/// A member's dependency or constraint.
#[derive(Clone, Copy)]
struct Demand {
    dependency: usize,
    name: usize,
    member: usize,
    is_constraint: bool,
    /// The one before it on the same name.
    previous: Option<usize>,
}

#[derive(Default, Clone, Copy)]
struct Name {
    member: Option<usize>,
    last_demand: Option<usize>,
}

/// Why a candidate does not fit.
#[derive(Clone, Copy)]
struct Clash {
    member: usize,
    name: usize,
    /// The candidate and its dependency, if that is what the member fails.
    own: Option<(usize, usize)>,
}

/// The choice of a build for one demand.
struct Choice<Candidates> {
    demand: usize,
    untried: Candidates,
    /// The members that ruled out those that were tried.
    culprits: BTreeSet<usize>,
}

impl<'g, 'a> Environment<'g, 'a> {
    pub fn solve(root: InGraph<'g, 'a>) -> Result<Self, Conflict<'g>> {
        let (graph, platform) = (root.graph, root.node().platform);
        let mut environment = Self {
            graph,
            platform,
            members: Vec::new(),
            demands: Vec::new(),
            names: FxHashMap::default(),
        };
        environment.add(root.position);
        let choice_for = |demand: usize, dependency: &'g Dependency<'a>| {
            // Nearly always the best match fits, and the others need not be looked for.
            let best = dependency.best.filter(|_| dependency.platform == platform);
            let others = graph.candidates(dependency, platform);
            Choice {
                demand,
                untried: best
                    .into_iter()
                    .chain(others.filter(move |node| Some(*node) != best)),
                culprits: BTreeSet::new(),
            }
        };
        // One for each member but the root.
        let mut made: Vec<Choice<_>> = Vec::new();
        let mut dead_ends = 0;
        while let Some(demand) = environment.open_demand(made.last().map_or(0, |last| last.demand))
        {
            let dependency = &graph.dependencies[environment.demands[demand].dependency];
            let mut choice = choice_for(demand, dependency);
            let mut conflict = None;
            while let Err(bounds) = environment.choose(&mut choice) {
                dead_ends += 1;
                let bounds = conflict.get_or_insert(bounds);
                let mut culprits = choice.culprits;
                culprits.insert(environment.demands[choice.demand].member);
                let last = culprits.pop_last().unwrap_or(0);
                made.truncate(last);
                let Some(earlier) = made.pop().filter(|_| dead_ends < MAX_DEAD_ENDS) else {
                    return Err(Conflict {
                        bounds: std::mem::take(bounds),
                        is_certain: last == 0,
                    });
                };
                environment.truncate(last);
                choice = earlier;
                choice.culprits.extend(culprits);
            }
            made.push(choice);
        }
        Ok(environment)
    }

    /// Whether `other`, a build of the root's name, can take the root's place. That spares most searches.
    pub fn has_room_for(&self, other: InGraph) -> bool {
        let node = other.node();
        let mut on_root = self
            .demands_on(node.name)
            .filter(|demand| demand.member > 0);
        node.platform == self.platform
            && on_root.all(|demand| self.graph.meets(other.position, demand.dependency))
            && self.graph.demands_of(other.position, self.platform).all(
                |(dependency, name, is_constraint)| match self.name(name).member {
                    Some(0) => self.graph.meets(other.position, dependency),
                    Some(member) => self.graph.meets(self.members[member].node, dependency),
                    None => is_constraint,
                },
            )
    }

    pub fn total(&self) -> Total {
        let mut total = Total {
            bytes: 0,
            dependencies: self.members.len() - 1,
            needs: Needs::default(),
        };
        for member in &self.members {
            let (bytes, needs) = self.graph.nodes[member.node].facts();
            total.bytes = total.bytes.saturating_add(*bytes);
            total.needs.include(needs);
        }
        total
    }

    fn name(&self, name: usize) -> Name {
        self.names.get(&name).copied().unwrap_or_default()
    }

    /// The newest first.
    fn demands_on(&self, name: usize) -> impl Iterator<Item = Demand> {
        let at = |position: Option<usize>| position.map(|position| self.demands[position]);
        std::iter::successors(at(self.name(name).last_demand), move |demand| {
            at(demand.previous)
        })
    }

    /// The first dependency from `start` on that has no member yet.
    fn open_demand(&self, start: usize) -> Option<usize> {
        (start..self.demands.len()).find(|position| {
            let demand = &self.demands[*position];
            !demand.is_constraint && self.name(demand.name).member.is_none()
        })
    }

    fn clash(&self, candidate: usize) -> Option<Clash> {
        let name = self.graph.nodes[candidate].name;
        let unmet = self
            .demands_on(name)
            .filter(|demand| !self.graph.meets(candidate, demand.dependency));
        if let Some(Demand { member, .. }) = unmet.last() {
            return Some(Clash {
                member,
                name,
                own: None,
            });
        }
        self.graph
            .demands_of(candidate, self.platform)
            .find_map(|(dependency, name, _)| {
                let member = self.name(name).member?;
                let own = Some((candidate, dependency));
                (!self.graph.meets(self.members[member].node, dependency)).then_some(Clash {
                    member,
                    name,
                    own,
                })
            })
    }

    /// Adds the first of its candidates that fits, or gives the bounds that ruled out the last.
    fn choose(
        &mut self,
        choice: &mut Choice<impl Iterator<Item = usize>>,
    ) -> Result<(), Vec<(&'g str, &'g str)>> {
        let (mut name, mut own) = (self.demands[choice.demand].name, None);
        for candidate in &mut choice.untried {
            let Some(clash) = self.clash(candidate) else {
                self.add(candidate);
                return Ok(());
            };
            choice.culprits.insert(clash.member);
            (name, own) = (clash.name, clash.own);
        }
        let Graph {
            nodes,
            dependencies,
            ..
        } = self.graph;
        let of_members = self
            .demands_on(name)
            .map(|demand| (self.members[demand.member].node, demand.dependency));
        let bounds = of_members.chain(own).map(|(node, dependency)| {
            (
                nodes[node].package.record.name.as_str(),
                &*dependencies[dependency].text.0,
            )
        });
        let mut bounds = Vec::from_iter(bounds.filter(|(_, spec)| name_in(spec) != *spec));
        bounds.sort_by_key(|(_, spec)| *spec);
        bounds.dedup_by_key(|(_, spec)| *spec);
        Err(bounds)
    }

    fn add(&mut self, node: usize) {
        let member = self.members.len();
        let first_demand = self.demands.len();
        self.members.push(Member { node, first_demand });
        self.names
            .entry(self.graph.nodes[node].name)
            .or_default()
            .member = Some(member);
        for (dependency, name, is_constraint) in self.graph.demands_of(node, self.platform) {
            let previous = self
                .names
                .entry(name)
                .or_default()
                .last_demand
                .replace(self.demands.len());
            self.demands.push(Demand {
                dependency,
                name,
                member,
                is_constraint,
                previous,
            });
        }
    }

    /// Keeps the first `count` members.
    fn truncate(&mut self, count: usize) {
        for demand in self.demands.drain(self.members[count].first_demand..).rev() {
            self.names.entry(demand.name).or_default().last_demand = demand.previous;
        }
        for member in self.members.drain(count..) {
            self.names
                .entry(self.graph.nodes[member.node].name)
                .or_default()
                .member = None;
        }
    }
}
