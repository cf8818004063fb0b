//! One environment with the newest build of nearly every name. A build that fits into it needs no search of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::Graph;

/// Of one platform. Names and builds are known by their positions in the graph.
pub(super) struct Newest {
    /// The builds that can all be installed together, by name.
    members: FxHashMap<usize, usize>,
    /// Their dependencies and constraints, by the name that each is on.
    demands: FxHashMap<usize, FxHashSet<usize>>,
}

impl Newest {
    pub fn new(graph: &Graph, platform: &str) -> Self {
        let nodes = graph.nodes.iter().enumerate();
        let usable = nodes.filter(|(_, node)| node.is_on(platform) && node.is_complete());
        // A name's later build takes the place of the earlier.
        let mut members =
            FxHashMap::from_iter(usable.map(|(position, node)| (node.name, position)));
        let mut dependents = FxHashMap::<usize, Vec<usize>>::default();
        let mut leaving = Vec::new();
        for (&own_name, &node) in &members {
            for (dependency, name, is_constraint) in graph.demands_of(node, platform) {
                if !is_constraint {
                    dependents.entry(name).or_default().push(own_name);
                }
                if !members
                    .get(&name)
                    .map_or(is_constraint, |member| graph.meets(*member, dependency))
                {
                    leaving.push(own_name);
                }
            }
        }
        while let Some(name) = leaving.pop() {
            members.remove(&name);
            leaving.extend(dependents.remove(&name).into_iter().flatten());
        }
        let mut demands = FxHashMap::<usize, FxHashSet<usize>>::default();
        for (dependency, name, _) in members
            .values()
            .flat_map(|node| graph.demands_of(*node, platform))
        {
            demands.entry(name).or_default().insert(dependency);
        }
        Self { members, demands }
    }

    /// Whether `node` can take the place of its name's member.
    pub fn has_room_for(&self, graph: &Graph, node: usize) -> bool {
        let (own_name, platform) = (graph.nodes[node].name, graph.nodes[node].platform);
        let member = |name| {
            if name == own_name {
                Some(&node)
            } else {
                self.members.get(&name)
            }
        };
        let mut on_it = self.demands.get(&own_name).into_iter().flatten();
        on_it.all(|dependency| graph.meets(node, *dependency))
            && graph
                .demands_of(node, platform)
                .all(|(dependency, name, is_constraint)| {
                    member(name).map_or(is_constraint, |member| graph.meets(*member, dependency))
                })
    }
}
