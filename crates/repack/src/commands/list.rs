//! `repack list`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::recipes::request;
use crate::context::Context;
use crate::output::{self, joined};

pub fn run(context: &Context) -> Result<()> {
    let mut rows = vec!["RECIPE\tVERSION\tWHERE\tVARIANTS\tPACKAGES".to_owned()];
    for name in context.catalog.names() {
        for recipe in context.catalog.find(name.as_ref())? {
            let Ok(rendered) = repack_recipe::render(&request(&recipe, context)?)
                .inspect_err(|problem| output::warning(output::explained(problem)))
            else {
                continue;
            };
            let plans = || {
                rendered
                    .jobs
                    .iter()
                    .flat_map(|job| [&job.preferred].into_iter().chain(&job.fallbacks))
            };
            let mut variants: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
            for (key, value) in
                plans().flat_map(|plan| plan.selection.iter().chain(&plan.alternative))
            {
                variants.entry(key).or_default().insert(value);
            }
            let packages = Vec::from_iter(BTreeSet::from_iter(
                plans()
                    .flat_map(|plan| &plan.outputs)
                    .map(|output| output.step.name.as_str()),
            ));
            let version = plans()
                .flat_map(|plan| plan.steps())
                .next()
                .map_or("skipped here", |step| &step.version);
            let place = if context.catalog.is_built_in(&recipe) {
                "built in"
            } else {
                "./recipes"
            };
            let variants = joined(
                variants
                    .iter()
                    .map(|(key, values)| format!("{key}={}", joined(values, "|"))),
                " ",
            );
            let packages = if packages.len() > 4 {
                output::count(packages.len(), "package")
            } else {
                packages.join(", ")
            };
            rows.push(format!(
                "{name}\t{version}\t{place}\t{variants}\t{packages}"
            ));
        }
    }
    Ok(output::table(rows)?)
}
