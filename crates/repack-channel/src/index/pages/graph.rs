//! A channel's builds, the builds of the same channel that meet their dependencies, and which of those are missing.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::OnceLock;

use rattler_conda_types::{MatchSpec, VersionSpec};
use repack_gpu::is_slim_build;

use super::facts::{Fields, Needs, Spec, Specs};
use super::newest::Newest;
use crate::entry::{name_in, parse_spec, system_among};
use crate::history::Arrivals;
use crate::index::listed::{ByName, Listed};
use crate::variant::is_imported;
use crate::version_window::version_window;

/// Of a dependency's matches, in the search for why none can be installed.
const COMPARED_MATCHES: usize = 16;

/// Builds, names and dependencies are known by their positions.
pub(in crate::index) struct Graph<'a> {
    /// By name, and then the oldest first.
    pub(super) nodes: Vec<Node<'a>>,
    names: HashMap<&'a str, Range<usize>>,
    pub(super) dependencies: Vec<Dependency<'a>>,
    /// By platform.
    newest: HashMap<&'a str, Newest>,
}

pub(super) struct Node<'a> {
    pub package: &'a Listed<'a>,
    /// The position of its name's first build.
    pub name: usize,
    /// Its subdir, or the one that a noarch build is judged for.
    pub platform: &'a str,
    pub depends: Vec<usize>,
    pub constrains: Vec<usize>,
    /// One of `depends` that nothing installable meets.
    unmet: Option<usize>,
    /// Most packages are never added up.
    facts: OnceLock<(u64, Needs)>,
}

/// A dependency or a constraint, as it is met on one platform.
pub(super) struct Dependency<'a> {
    pub text: Spec<'a>,
    pub platform: &'a str,
    /// Whether a build of its name has left the channel since the build that asks for it came.
    was_removed: bool,
    /// Of its name. `None` if the channel lacks that.
    pub name: Option<usize>,
    /// `None` if it is another channel's to meet.
    pub own: Option<MatchSpec>,
    pub best: Option<usize>,
}

/// Why a build cannot be installed.
#[derive(Hash, serde::Serialize)]
pub(super) struct Missing<'a> {
    pub spec: &'a str,
    /// The dependency that asks for it, unless the build itself does.
    pub through: Option<&'a str>,
    /// Whether the channel has a match that is yanked or revoked.
    pub is_withdrawn: bool,
    pub was_removed: bool,
    /// Whether a policy denies a match.
    pub is_denied: bool,
}

impl Node<'_> {
    /// Whether it is listed, and so is a match of each dependency, and of theirs.
    pub fn is_complete(&self) -> bool {
        self.package.is_live() && self.unmet.is_none()
    }

    /// Its size, and what it needs of a machine.
    pub fn facts(&self) -> &(u64, Needs) {
        self.facts.get_or_init(|| {
            let fields = Fields::of(self.package);
            let needs = Needs::of(
                &fields,
                self.package.contents().as_ref(),
                self.package.subdir,
            );
            (fields.size, needs)
        })
    }

    pub fn is_on(&self, platform: &str) -> bool {
        [platform, "noarch"].contains(&self.package.subdir)
    }

    pub fn meets(&self, spec: &MatchSpec) -> bool {
        let version = self.package.recency().version.as_ref();
        let is_in_range =
            |range: &VersionSpec| version.is_some_and(|version| range.matches(version));
        spec.version.as_ref().is_none_or(is_in_range)
            && spec
                .build
                .as_ref()
                .is_none_or(|build| build.matches(self.package.build()))
    }
}

impl<'a> Graph<'a> {
    /// It uses one thread, since rayon's others may be waiting for it.
    pub fn new(groups: &'a ByName<'a>, subdirs: &'a BTreeSet<String>, history: &Arrivals) -> Self {
        // A noarch package is judged for this one.
        let usual = subdirs
            .iter()
            .min_by_key(|subdir| (*subdir != "linux-64", *subdir == "noarch"));
        let usual = usual.map_or("noarch", String::as_str);
        let sorted = |(name, group): (&&'a str, &'a Vec<&'a Listed<'a>>)| {
            let mut builds =
                Vec::from_iter(group.iter().map(|package| (*package, Specs::of(package))));
            builds.sort_by_key(|(package, _)| package.recency());
            (*name, builds)
        };
        let mut graph = Self {
            nodes: Vec::new(),
            names: HashMap::new(),
            dependencies: Vec::new(),
            newest: HashMap::new(),
        };
        let mut known = HashMap::new();
        for (name, builds) in groups.iter().map(sorted) {
            let first = graph.nodes.len();
            graph.names.insert(name, first..first + builds.len());
            for (package, specs) in builds {
                let platform = if package.subdir == "noarch" {
                    usual
                } else {
                    package.subdir
                };
                let mut position_of = |text: Spec<'a>| {
                    let removed_at = history.last_removal(platform, &text.0);
                    let was_removed = removed_at.is_some_and(|time| {
                        Some(time.as_millisecond()) >= package.record.indexed_at()
                    });
                    *known
                        .entry((text.0.clone(), platform, was_removed))
                        .or_insert_with(|| {
                            graph.dependencies.push(Dependency {
                                text,
                                platform,
                                was_removed,
                                name: None,
                                own: None,
                                best: None,
                            });
                            graph.dependencies.len() - 1
                        })
                };
                graph.nodes.push(Node {
                    package,
                    name: first,
                    platform,
                    depends: specs.depends.into_iter().map(&mut position_of).collect(),
                    constrains: specs.constrains.into_iter().map(&mut position_of).collect(),
                    unmet: None,
                    facts: OnceLock::new(),
                });
            }
        }
        graph.match_dependencies();
        graph.spread_unmet();
        let platforms = subdirs
            .iter()
            .map(|subdir| (subdir.as_str(), Newest::new(&graph, subdir)));
        graph.newest = platforms.collect();
        graph
    }

    fn match_dependencies(&mut self) {
        let mut dependencies = std::mem::take(&mut self.dependencies);
        for dependency in &mut dependencies {
            dependency.name = self
                .names
                .get(name_in(&dependency.text.0))
                .map(|builds| builds.start);
            dependency.own = self.own_spec(dependency);
            dependency.best = self.best_match(dependency);
        }
        self.dependencies = dependencies;
    }

    /// With strict priority, a channel that has a name hides the others' builds. Imported and slim builds are in no other.
    fn own_spec(&self, dependency: &Dependency) -> Option<MatchSpec> {
        let text = &*dependency.text.0;
        let build = text.splitn(3, ' ').nth(2).unwrap_or_default();
        let is_own = self.has_on(name_in(text), dependency.platform)
            || dependency.was_removed
            || is_imported(build)
            || is_slim_build(build);
        let spec = is_own.then(|| parse_spec(text).ok())??;
        (spec.condition.is_none() && spec.channel.is_none()).then_some(spec)
    }

    pub(super) fn has_on(&self, name: &str, platform: &str) -> bool {
        self.nodes[self.builds_of(name)]
            .iter()
            .any(|node| node.is_on(platform))
    }

    fn builds_of(&self, name: &str) -> Range<usize> {
        self.names.get(name).cloned().unwrap_or_default()
    }

    /// The newest first, with the withdrawn ones.
    fn matches(
        &self,
        dependency: &Dependency,
        platform: &str,
    ) -> impl Iterator<Item = usize> + Clone {
        let builds = self.builds_of(name_in(&dependency.text.0));
        let version_of = |node: &Node<'a>| node.package.recency().version.as_ref();
        let window = dependency.own.as_ref().map_or(0..0, |spec| {
            version_window(
                &self.nodes[builds.clone()],
                &version_of,
                spec.version.as_ref(),
            )
        });
        (builds.start + window.start..builds.start + window.end)
            .rev()
            .filter(move |position| {
                let node = &self.nodes[*position];
                node.is_on(platform) && dependency.own.as_ref().is_some_and(|spec| node.meets(spec))
            })
    }

    /// Its complete matches in a solver's order: the newest first, and those with a tracked feature last.
    pub(super) fn candidates(
        &self,
        dependency: &Dependency,
        platform: &str,
    ) -> impl Iterator<Item = usize> {
        [true, false].into_iter().flat_map(move |is_untracked| {
            self.matches(dependency, platform).filter(move |position| {
                let node = &self.nodes[*position];
                node.is_complete() && node.package.recency().is_untracked == is_untracked
            })
        })
    }

    pub(super) fn meets(&self, node: usize, dependency: usize) -> bool {
        let Dependency { best, own, .. } = &self.dependencies[dependency];
        *best == Some(node) || own.as_ref().is_none_or(|spec| self.nodes[node].meets(spec))
    }

    /// What `node` asks of this channel: each dependency, its name, and whether it is only a constraint.
    pub(super) fn demands_of(
        &self,
        node: usize,
        platform: &str,
    ) -> impl Iterator<Item = (usize, usize, bool)> {
        let node = &self.nodes[node];
        let depends = node.depends.iter().map(|position| (*position, false));
        let constrains = node.constrains.iter().map(|position| (*position, true));
        depends
            .chain(constrains)
            .filter_map(move |(position, is_constraint)| {
                let dependency = &self.dependencies[position];
                let is_here = dependency.platform == platform
                    || self.has_on(name_in(&dependency.text.0), platform);
                let name = dependency
                    .name
                    .filter(|_| dependency.own.is_some() && is_here)?;
                Some((position, name, is_constraint))
            })
    }

    fn has_live_match(&self, dependency: &Dependency) -> bool {
        self.matches(dependency, dependency.platform)
            .any(|position| self.nodes[position].package.is_live())
    }

    fn best_match(&self, dependency: &Dependency) -> Option<usize> {
        self.candidates(dependency, dependency.platform).next()
    }

    /// A build that cannot be installed meets no dependency either.
    fn spread_unmet(&mut self) {
        let is_unmet =
            |dependency: &Dependency| dependency.own.is_some() && dependency.best.is_none();
        let all = 0..self.dependencies.len();
        let mut waiting = Vec::from_iter(all.filter(|at| is_unmet(&self.dependencies[*at])));
        if waiting.is_empty() {
            return;
        }
        let mut dependents = vec![Vec::new(); self.dependencies.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            node.depends
                .iter()
                .for_each(|dependency| dependents[*dependency].push(position));
        }
        let mut met_by = vec![Vec::new(); self.nodes.len()];
        for (position, dependency) in self.dependencies.iter().enumerate() {
            dependency.best.inspect(|best| met_by[*best].push(position));
        }
        while let Some(unmet) = waiting.pop() {
            for &node in &dependents[unmet] {
                self.nodes[node].unmet.get_or_insert(unmet);
                for position in std::mem::take(&mut met_by[node]) {
                    let best = self.best_match(&self.dependencies[position]);
                    self.dependencies[position].best = best;
                    best.map_or(&mut waiting, |best| &mut met_by[best])
                        .push(position);
                }
            }
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// The builds of `name`, the newest first.
    pub(super) fn builds(&self, name: &str) -> impl Iterator<Item = InGraph<'_, 'a>> {
        self.builds_of(name).rev().map(|position| InGraph {
            graph: self,
            position,
        })
    }
}

/// One build.
#[derive(Clone, Copy)]
pub(super) struct InGraph<'g, 'a> {
    pub graph: &'g Graph<'a>,
    pub position: usize,
}

impl<'g, 'a> InGraph<'g, 'a> {
    pub fn node(&self) -> &'g Node<'a> {
        &self.graph.nodes[self.position]
    }

    pub fn package(&self) -> &'a Listed<'a> {
        self.node().package
    }

    /// Whether it can be installed with the newest builds of the other names.
    pub fn fits_with_newest(&self) -> bool {
        let newest = self.graph.newest.get(self.node().platform);
        newest.is_some_and(|newest| newest.has_room_for(self.graph, self.position))
    }

    /// Each spec, with the build of this channel that meets it.
    pub fn depends(&self) -> impl Iterator<Item = (&'g str, Option<&'a Listed<'a>>)> + use<'g, 'a> {
        let Graph {
            nodes,
            dependencies,
            ..
        } = self.graph;
        self.node().depends.iter().map(|position| {
            let dependency = &dependencies[*position];
            (
                &*dependency.text.0,
                dependency.best.map(|best| nodes[best].package),
            )
        })
    }

    /// For each of [`InGraph::depends`], whether this channel lists a match, installable or not.
    pub fn are_listed(&self) -> impl Iterator<Item = bool> + use<'g, 'a> {
        let graph = self.graph;
        self.node()
            .depends
            .iter()
            .map(|position| graph.has_live_match(&graph.dependencies[*position]))
    }

    /// Its subdir, or the operating system that a noarch build asks for.
    pub fn platform(&self) -> &'g str {
        let subdir = self.package().subdir;
        let system = || system_among(self.depends().map(|(spec, _)| spec));
        (subdir == "noarch")
            .then(system)
            .flatten()
            .unwrap_or(subdir)
    }

    /// Its dependencies and its constraints.
    pub fn specs(&self) -> impl Iterator<Item = &'g str> + use<'g, 'a> {
        let dependencies = &self.graph.dependencies;
        let constrained = self
            .node()
            .constrains
            .iter()
            .map(|position| &*dependencies[*position].text.0);
        self.depends().map(|(spec, _)| spec).chain(constrained)
    }

    /// The first cause. A build is marked only after all its matches, so the chain ends.
    pub fn missing(&self) -> Option<Missing<'g>> {
        let Graph {
            nodes,
            dependencies,
            ..
        } = self.graph;
        let (mut unmet, mut through) = (self.node().unmet?, None);
        loop {
            let dependency = &dependencies[unmet];
            let mut matches = self
                .graph
                .matches(dependency, dependency.platform)
                .map(|position| &nodes[position]);
            // The shortest chain names the cause that is nearest to the reader's package.
            let live = matches.clone().filter(|node| node.package.is_live());
            let nearest = live.take(COMPARED_MATCHES).min_by_key(|node| {
                node.unmet
                    .is_some_and(|unmet| self.graph.has_live_match(&dependencies[unmet]))
            });
            let Some(live) = nearest else {
                let is_denied = matches.clone().any(|node| node.package.is_denied());
                let (spec, is_withdrawn) = (&*dependency.text.0, matches.next().is_some());
                return Some(Missing {
                    spec,
                    through,
                    is_withdrawn,
                    is_denied,
                    was_removed: dependency.was_removed,
                });
            };
            (unmet, through) = (live.unmet?, Some(live.package.record.name.as_str()));
        }
    }
}
