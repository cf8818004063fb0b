//! `repack list`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use repack_recipe::Plan;

use super::recipes::request;
use crate::context::Context;
use crate::guard::within_limits;
use crate::output::{self, joined};

const MAX_NAMED_PACKAGES: usize = 4;

pub fn run(context: &Context) -> Result<()> {
    let mut rows = vec!["RECIPE\tVERSION\tWHERE\tVARIANTS\tPACKAGES".to_owned()];
    for name in context.catalog.names() {
        for recipe in context.catalog.find(name.as_ref())? {
            let request = request(&recipe, context)?;
            let rendered = match within_limits(&recipe, || repack_recipe::render(&request))? {
                Ok(rendered) => rendered,
                Err(problem) => {
                    output::warning(output::explained(&problem));
                    continue;
                }
            };
            let mut plans = Vec::new();
            for job in &rendered.jobs {
                plans.push(&job.preferred);
                plans.extend(&job.fallbacks);
            }
            let first_step = plans.iter().flat_map(|plan| plan.steps()).next();
            let version = match first_step {
                Some(step) => &step.version,
                None if rendered.wanted_sources.is_empty() => "skipped here",
                None => "from its sources",
            };
            let is_built_in = context.catalog.is_built_in(&recipe);
            let place = if is_built_in { "built in" } else { "./recipes" };
            let variants = variants(&plans);
            let packages = packages(&plans);
            rows.push(format!(
                "{name}\t{version}\t{place}\t{variants}\t{packages}"
            ));
        }
    }
    Ok(output::table(rows)?)
}

/// Such as `cuda_compiler_version=11.8|12.0`.
fn variants(plans: &[&Plan]) -> String {
    let mut values_of: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for plan in plans {
        for (key, value) in plan.selection.iter().chain(&plan.alternative) {
            values_of.entry(key).or_default().insert(value);
        }
    }
    let keys = values_of
        .iter()
        .map(|(key, values)| format!("{key}={}", joined(values, "|")));
    joined(keys, " ")
}

fn packages(plans: &[&Plan]) -> String {
    let outputs = plans.iter().flat_map(|plan| &plan.outputs);
    let names: BTreeSet<_> = outputs.map(|output| &output.step.name).collect();
    if names.len() > MAX_NAMED_PACKAGES {
        output::count(names.len(), "package")
    } else {
        joined(names, ", ")
    }
}
