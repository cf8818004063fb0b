//! The order in which to build several recipes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use repack_recipe::{Alternatives, Plan};

use crate::error::{Error, Result};

/// What ordering knows of a job.
#[derive(Debug, Clone)]
pub(super) struct Node {
    pub recipe: PathBuf,
    pub provides: BTreeSet<String>,
    /// The names that its environments and tests ask for, without its own.
    pub requires: BTreeSet<String>,
}

impl Node {
    pub fn of(plans: &[Plan]) -> Self {
        let outputs = || plans.iter().flat_map(|plan| &plan.outputs);
        let provides = BTreeSet::from_iter(outputs().map(|output| output.step.name.clone()));
        let for_steps = plans
            .iter()
            .flat_map(Plan::steps)
            .flat_map(|step| step.required_names());
        let for_tests = outputs().flat_map(|output| output.test_requirement_names());
        let requires = for_steps
            .chain(for_tests)
            .filter(|name| !provides.contains(*name))
            .map(str::to_owned)
            .collect();
        Self {
            recipe: plans[0].recipe.clone(),
            provides,
            requires,
        }
    }

    /// The variants of one recipe do not need each other.
    pub fn needs(&self, other: &Self) -> bool {
        self.recipe != other.recipe && !self.requires.is_disjoint(&other.provides)
    }
}

/// Each job comes after those that it needs. The given order breaks ties.
pub fn in_dependency_order(jobs: Vec<Alternatives>) -> Result<Vec<Alternatives>> {
    let sorted = sort(
        jobs.into_iter()
            .map(|job| (Node::of(std::slice::from_ref(&job.preferred)), job))
            .collect(),
    )
    .map_err(|stuck| {
        let names: BTreeSet<_> = stuck
            .iter()
            .map(|(_, job)| job.preferred.name.as_str())
            .collect();
        let cause = format!(
            "the recipes {} need each other in a circle",
            Vec::from_iter(names).join(", ")
        );
        let (first, _) = &stuck[0];
        Error::recipe(&first.recipe, cause).with_hint("build one of them alone first")
    })?;
    Ok(sorted.into_iter().map(|(_, job)| job).collect())
}

type Nodes<T> = Vec<(Node, T)>;

/// The error holds the items that cannot be placed.
fn sort<T>(mut waiting: Nodes<T>) -> Result<Nodes<T>, Nodes<T>> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |(node, _): &(Node, T)| !waiting.iter().any(|(other, _)| node.needs(other));
        match waiting.iter().position(is_ready) {
            Some(position) => ordered.push(waiting.remove(position)),
            None => return Err(waiting),
        }
    }
    Ok(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is `NAME` or `NAME:NEEDED,NEEDED`. Words of one name are variants of a recipe.
    fn order(words: &str) -> Result<String, String> {
        let item = |word| {
            let (name, needed) = str::split_once(word, ':').unwrap_or((word, ""));
            let node = Node {
                recipe: name.into(),
                provides: [name.to_owned()].into(),
                requires: needed.split(',').map(str::to_owned).collect(),
            };
            (node, name)
        };
        let names = |nodes: Nodes<&str>| nodes.into_iter().map(|(_, name)| name).collect();
        sort(words.split(' ').map(item).collect())
            .map(names)
            .map_err(names)
    }

    #[test]
    fn a_job_follows_what_it_needs_and_otherwise_keeps_its_place() {
        for (jobs, expected) in [
            ("c b a", Ok("cba")),
            ("a:b b:c c", Ok("cba")),
            ("a:z b z", Ok("bza")),
            ("a:elsewhere b", Ok("ab")),
            ("b:a a a", Ok("aab")),
            ("a:a a:a", Ok("aa")),
            ("a:b b:a c", Err("ab")),
        ] {
            assert_eq!(
                order(jobs).as_deref().map_err(String::as_str),
                expected,
                "{jobs}"
            );
        }
    }
}
