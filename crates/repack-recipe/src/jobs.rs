//! Folding the rendered rows of the matrix into jobs.

use crate::context::Row;
use crate::plan::{Alternatives, Plan, Step};
use crate::variants::VariantConfig;

/// Rows that can share their stages become one plan, and alternatives become a job's fallbacks.
pub(crate) fn group(rows: Vec<Row>, config: &VariantConfig) -> Vec<Alternatives> {
    let mut plans = Vec::new();
    for Row {
        mut plan,
        mut shared_values,
    } in merge(rows)
    {
        shared_values.retain(|key, _| config.varies(key) && !plan.alternative.contains_key(key));
        plan.selection = shared_values;
        plans.push(plan);
    }
    plans.sort_by_key(|plan| preference(plan, config));

    let mut jobs: Vec<Alternatives> = Vec::new();
    for plan in plans {
        let mut is_fallback = false;
        for job in &mut jobs {
            if can_stand_in(&plan, &job.preferred) {
                job.fallbacks.push(plan.clone());
                is_fallback = true;
            }
        }
        if !is_fallback {
            jobs.push(Alternatives {
                preferred: plan,
                fallbacks: Vec::new(),
            });
        }
    }
    jobs
}

fn merge(rows: Vec<Row>) -> Vec<Row> {
    let stages = |row: &Row| Vec::from_iter(row.plan.stages.iter().map(Step::work));
    let mut merged: Vec<Row> = Vec::new();
    for row in rows {
        let twin = merged.iter_mut().find(|known| {
            known.shared_values == row.shared_values && stages(known) == stages(&row)
        });
        match twin {
            Some(twin) => absorb(&mut twin.plan, row.plan),
            None => merged.push(row),
        }
    }
    merged
}

/// Adds the outputs of `other` that `plan` lacks.
fn absorb(plan: &mut Plan, other: Plan) {
    let first_new = plan.outputs.len();
    let mut new_index = Vec::new();
    for output in other.outputs {
        let name = output.unsolved_file_name();
        match plan
            .outputs
            .iter()
            .position(|known| known.unsolved_file_name() == name)
        {
            Some(known) => new_index.push(known),
            None => {
                new_index.push(plan.outputs.len());
                plan.outputs.push(output);
            }
        }
    }
    for output in &mut plan.outputs[first_new..] {
        for index in output.siblings.values_mut() {
            *index = new_index[*index];
        }
    }
}

/// Where the plan's alternatives stand in the variant file's lists.
fn preference(plan: &Plan, config: &VariantConfig) -> Vec<Option<usize>> {
    plan.alternative
        .iter()
        .map(|(key, value)| {
            config
                .values
                .get(key)?
                .iter()
                .position(|known| known == value)
        })
        .collect()
}

/// Whether `plan` is another alternative for the same variant. It may use fewer keys, or more.
fn can_stand_in(plan: &Plan, preferred: &Plan) -> bool {
    let agrees = |(key, value)| plan.selection.get(key).is_none_or(|own| own == value);
    plan.alternative != preferred.alternative && preferred.selection.iter().all(agrees)
}
