//! Folding the rendered rows of the matrix into jobs.

use std::collections::HashMap;

use crate::context::Row;
use crate::plan::{FileScope, Job, Output, Plan, Step};
use crate::problem::{Problem, Result};
use crate::variant::Variant;
use crate::variants::VariantConfig;

pub(crate) fn group(rows: Vec<Row>, config: &VariantConfig) -> Result<Vec<Job>> {
    refuse_collisions(&rows)?;
    let mut merged: Vec<Row> = Vec::new();
    for mut row in rows {
        row.plan.selection = row.shared_values.clone();
        row.plan.selection.retain(|key, _| {
            !row.plan.alternative.contains_key(key)
                && config
                    .values
                    .get(key)
                    .is_some_and(|values| values.iter().any(|value| *value != values[0]))
        });
        let stages = |row: &Row| row.plan.stages.iter().map(step_content).collect::<Vec<_>>();
        match merged
            .iter_mut()
            .find(|known| known.shared_values == row.shared_values && stages(known) == stages(&row))
        {
            Some(known) => absorb(&mut known.plan, row.plan),
            None => merged.push(row),
        }
    }
    let preference = |plan: &Plan| -> Vec<_> {
        plan.alternative
            .iter()
            .map(|(key, value)| {
                config
                    .values
                    .get(key)
                    .and_then(|values| values.iter().position(|known| known == value))
            })
            .collect()
    };
    merged.sort_by_key(|row| preference(&row.plan));
    let mut jobs: Vec<Job> = Vec::new();
    for Row { plan, .. } in merged {
        let same_job = |job: &&mut Job| {
            let agree = job
                .preferred
                .selection
                .iter()
                .all(|(key, value)| plan.selection.get(key).is_none_or(|other| other == value));
            agree && job.preferred.alternative != plan.alternative
        };
        let mut served = jobs.iter_mut().filter(same_job).peekable();
        if served.peek().is_some() {
            served.for_each(|job| job.fallbacks.push(plan.clone()));
        } else {
            jobs.push(Job {
                preferred: plan,
                fallbacks: Vec::new(),
            });
        }
    }
    Ok(jobs)
}

/// Adds the outputs of `other` that `plan` lacks.
fn absorb(plan: &mut Plan, other: Plan) {
    let first_new = plan.outputs.len();
    let mut new_index = Vec::new();
    for output in other.outputs {
        let known = plan
            .outputs
            .iter()
            .position(|known| file_name(known) == file_name(&output));
        new_index.push(known.unwrap_or(plan.outputs.len()));
        if known.is_none() {
            plan.outputs.push(output);
        }
    }
    for index in plan.outputs[first_new..]
        .iter_mut()
        .flat_map(|output| output.siblings.values_mut())
    {
        *index = new_index[*index];
    }
}

fn file_name(output: &Output) -> String {
    format!(
        "{}/{}-{}-{}",
        output.subdir,
        output.step.name,
        output.step.version,
        output.unsolved_build_string()
    )
}

fn step_content(step: &Step) -> String {
    format!(
        "{:?}",
        (
            &step.sources,
            &step.install,
            &step.script,
            &step.script_env,
            &step.requirements
        )
    )
}

/// What makes one package differ from another of the same name.
fn content(plan: &Plan, output: &Output) -> String {
    let reads_stage = output.scope != FileScope::Own || output.step.makes_files();
    let stage = output
        .stage
        .filter(|_| reads_stage)
        .map(|stage| step_content(&plan.stages[stage]));
    let exact = output.step.requirements.exact_siblings();
    let pinned: Vec<_> = exact
        .filter_map(|dependency| output.siblings.get(dependency.name()))
        .map(|index| file_name(&plan.outputs[*index]))
        .collect();
    format!(
        "{:?}",
        (
            stage,
            step_content(&output.step),
            &output.files,
            pinned,
            &output.hashed_variant
        )
    )
}

fn refuse_collisions(rows: &[Row]) -> Result<()> {
    let mut seen: HashMap<String, (String, &Variant)> = HashMap::new();
    for Row { plan, .. } in rows {
        for output in &plan.outputs {
            let (name, content, variant) = (
                file_name(output),
                content(plan, output),
                &output.step.variant,
            );
            let (known_content, known) = seen
                .entry(name.clone())
                .or_insert((content.clone(), variant));
            if *known_content == content {
                continue;
            }
            let differing: Vec<_> = variant
                .iter()
                .filter_map(|(key, value)| {
                    Some((key, known.get(key).filter(|other| *other != value)?, value))
                })
                .collect();
            let values: Vec<_> = differing
                .iter()
                .map(|(key, first, second)| format!("{key}={first} and {key}={second}"))
                .collect();
            let keys: Vec<_> = differing.iter().map(|(key, ..)| key.as_str()).collect();
            return Err(Problem::new(
                &plan.recipe,
                format!("the variants {} differ, but would both be written to {name}.conda", values.join(", ")),
            )
            .remedy(format!(
                "list {} under `build/force_use_keys` and keep the hash in `build/string`, or pick one with --variant",
                keys.join(", ")
            )));
        }
    }
    Ok(())
}
