//! What a package comes to together with its dependencies from the same channel.
//!
//! Each dependency is taken to be its newest match. A solve would be exact, and too slow for every index run.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use rattler_conda_types::{MatchSpec, VersionSpec};

use super::facts::{Fields, Needs};
use crate::entry::{name_in, parse_spec};
use crate::index::listed::{ByName, Listed};

/// Most packages are never reached, so each part is worked out on first need.
pub(in crate::index) struct Graph<'a> {
    names: Vec<Name<'a>>,
    positions: HashMap<&'a str, usize>,
    platforms: Vec<&'a str>,
}

struct Name<'a> {
    packages: &'a [&'a Listed<'a>],
    /// The live ones, the newest first.
    nodes: OnceLock<Vec<Node<'a>>>,
}

struct Node<'a> {
    package: &'a Listed<'a>,
    facts: OnceLock<(Fields, Needs)>,
    /// For each platform.
    dependencies: Vec<OnceLock<Vec<Position>>>,
}

#[derive(Clone, Copy)]
struct Position {
    name: usize,
    node: usize,
}

#[derive(Hash)]
pub(super) struct Total {
    pub bytes: u64,
    pub dependencies: usize,
    pub needs: Needs,
}

impl Node<'_> {
    fn facts(&self) -> &(Fields, Needs) {
        self.facts.get_or_init(|| {
            let fields = Fields::of(self.package);
            let needs = Needs::of(&fields, self.package.contents().as_ref());
            (fields, needs)
        })
    }

    fn meets(&self, spec: &MatchSpec) -> bool {
        let is_in_range = |range: &VersionSpec| {
            self.package
                .recency()
                .version
                .as_ref()
                .is_some_and(|version| range.matches(version))
        };
        spec.version.as_ref().is_none_or(is_in_range)
            && spec
                .build
                .as_ref()
                .is_none_or(|build| build.matches(self.package.build()))
    }
}

impl<'a> Graph<'a> {
    pub fn new(groups: &'a ByName<'a>, subdirs: &'a BTreeSet<String>) -> Self {
        let mut platforms = Vec::from_iter(subdirs.iter().map(String::as_str));
        // A noarch package is weighed for the first.
        platforms.sort_by_key(|subdir| (*subdir != "linux-64", *subdir == "noarch"));
        let name = |packages: &'a Vec<_>| Name {
            packages,
            nodes: OnceLock::new(),
        };
        Self {
            names: groups.values().map(name).collect(),
            positions: groups.keys().copied().zip(0..).collect(),
            platforms,
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.positions.contains_key(name)
    }

    fn nodes(&self, name: usize) -> &[Node<'a>] {
        let Name { packages, nodes } = &self.names[name];
        nodes.get_or_init(|| {
            let mut live = Vec::from_iter(packages.iter().filter(|package| package.is_live()));
            live.sort_by_key(|package| Reverse(package.recency()));
            let node = |package: &&'a Listed<'a>| Node {
                package,
                facts: OnceLock::new(),
                dependencies: vec![OnceLock::new(); self.platforms.len()],
            };
            live.into_iter().map(node).collect()
        })
    }

    /// As for a solver, a build with a tracked feature comes last.
    fn best_match(&self, text: &str, platform: usize) -> Option<Position> {
        let name = *self.positions.get(name_in(text))?;
        let spec = parse_spec(text).ok()?;
        let subdirs = [self.platforms[platform], "noarch"];
        let nodes = self.nodes(name).iter().enumerate();
        let mut matching =
            nodes.filter(|(_, node)| subdirs.contains(&node.package.subdir) && node.meets(&spec));
        let plain = matching
            .clone()
            .find(|(_, node)| node.package.recency().is_untracked);
        plain
            .or_else(|| matching.next())
            .map(|(node, _)| Position { name, node })
    }

    /// `None` unless `root` is live.
    pub(super) fn total(&self, root: &Listed) -> Option<Total> {
        let name = *self.positions.get(root.record.name.as_str())?;
        let node = self
            .nodes(name)
            .iter()
            .position(|node| std::ptr::eq(node.package, root))?;
        let platform = self
            .platforms
            .iter()
            .position(|subdir| *subdir == root.subdir && *subdir != "noarch")
            .unwrap_or(0);
        let mut total = Total {
            bytes: 0,
            dependencies: 0,
            needs: Needs::default(),
        };
        // Breadth first, so that a package's own pins win over the looser ones of its dependencies.
        let mut reached = vec![Position { name, node }];
        let mut is_reached = vec![false; self.names.len()];
        is_reached[name] = true;
        let mut next = 0;
        while let Some(&Position { name, node }) = reached.get(next) {
            next += 1;
            let node = &self.nodes(name)[node];
            let (fields, needs) = node.facts();
            total.bytes = total.bytes.saturating_add(fields.size);
            total.needs.include(needs);
            let matches = || {
                fields
                    .depends
                    .iter()
                    .filter_map(|spec| self.best_match(spec, platform))
                    .collect()
            };
            for &dependency in node.dependencies[platform].get_or_init(matches) {
                if !std::mem::replace(&mut is_reached[dependency.name], true) {
                    reached.push(dependency);
                }
            }
        }
        total.dependencies = reached.len() - 1;
        Some(total)
    }
}
