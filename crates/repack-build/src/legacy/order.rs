//! The order in which to build several recipes.

use std::collections::BTreeSet;

use repack_recipe::Job;

use crate::legacy::error::{Error, Result};

fn needs(job: &Job, other: &Job) -> bool {
    let (plan, own) = (
        &job.preferred,
        BTreeSet::from_iter(
            job.preferred
                .outputs
                .iter()
                .map(|output| output.step.name.as_str()),
        ),
    );
    let mut wanted = plan.steps().flat_map(|step| step.required_names()).chain(
        plan.outputs
            .iter()
            .flat_map(|output| output.test_requirement_names()),
    );
    plan.recipe != other.preferred.recipe
        && wanted.any(|name| {
            !own.contains(name)
                && other
                    .preferred
                    .outputs
                    .iter()
                    .any(|output| output.step.name == name)
        })
}

/// Each job comes after those that it needs, and with their positions. The given order breaks ties.
pub fn in_dependency_order(mut waiting: Vec<Job>) -> Result<Vec<(Job, Vec<usize>)>> {
    let mut ordered: Vec<(Job, Vec<usize>)> = Vec::new();
    while let Some(first) = waiting.first() {
        let Some(ready) = waiting
            .iter()
            .position(|job| !waiting.iter().any(|other| needs(job, other)))
        else {
            let names = BTreeSet::from_iter(waiting.iter().map(|job| job.preferred.name.as_str()));
            return Err(Error::recipe(
                &first.preferred.recipe,
                format!(
                    "the recipes {} need each other in a circle\n  help: build one of them alone first",
                    Vec::from_iter(names).join(", ")
                ),
            ));
        };
        let job = waiting.remove(ready);
        let before = (0..ordered.len())
            .filter(|index| needs(&job, &ordered[*index].0))
            .collect();
        ordered.push((job, before));
    }
    Ok(ordered)
}
