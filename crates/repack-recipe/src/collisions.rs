//! Making sure that no variant is lost to another whose packages have the same file names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::context::{Context, Row};
use crate::dependency::Dependency;
use crate::format::Format;
use crate::glob::Globs;
use crate::hash::INTERPRETERS;
use crate::plan::{Output, Plan, Step};
use crate::problem::{Problem, Result};
use crate::usage::Usage;
use crate::variant::Variant;

/// One output of one row, reduced to what can make it differ from another of its file name.
struct Package {
    variant: Variant,
    inputs: Inputs,
    description: Description,
    /// The values that reach it after rendering.
    used: Variant,
}

/// An output's sources, scripts, requirements and files, as rendered.
#[derive(PartialEq)]
struct Inputs {
    stage: Option<Step>,
    own: Step,
    files: Globs,
    pinned_files: Vec<String>,
    hashed_variant: Variant,
}

/// All that the recipe says of an output, as rendered.
#[derive(PartialEq)]
struct Description {
    output: Output,
    /// For its constraints, and for each kind of run export.
    pinned_files: Vec<Vec<String>>,
}

/// A row's packages by file name.
type Packages = BTreeMap<String, Package>;

/// Fails if a variant would be lost, and extends `shared_values` so that none is merged away.
///
/// Variants that give different packages may have one in common, as `libfoo` is to `py-foo` for
/// several Pythons. Only the build can tell whether that one differs, so each job has to make it.
pub(crate) fn keep_variants_apart(
    rows: &mut [Row],
    usage: &mut Usage,
    context: &Context,
) -> Result<()> {
    let mut packages = Vec::new();
    for row in rows.iter_mut() {
        for stage in &row.plan.stages {
            row.shared_values.extend(usage.values(stage));
        }
        packages.push(describe(&row.plan, usage));
    }
    refuse_different_inputs(&packages, context)?;
    refuse_lost_variants(&packages, context)?;
    while let Some(keys) = keys_lost_by_merging(rows, &packages) {
        for row in rows.iter_mut() {
            for step in row.plan.outputs.iter().map(|output| &output.step) {
                let values = step.variant.iter().filter(|(key, _)| keys.contains(*key));
                row.shared_values
                    .extend(values.map(|(key, value)| (key.clone(), value.clone())));
            }
        }
    }
    Ok(())
}

/// Packages that are made from different things never share a name, whatever else their rows give.
fn refuse_different_inputs(rows: &[Packages], context: &Context) -> Result<()> {
    let mut first_by_name = HashMap::new();
    for (name, package) in rows.iter().flatten() {
        let first = *first_by_name.entry(name).or_insert(package);
        if first.inputs != package.inputs {
            return Err(collision(name, first, package, context));
        }
    }
    Ok(())
}

/// Rows that have all their file names in common must not differ at all.
fn refuse_lost_variants(rows: &[Packages], context: &Context) -> Result<()> {
    let mut first_by_names = HashMap::new();
    for row in rows {
        let names: Vec<_> = row.keys().collect();
        let first = *first_by_names.entry(names).or_insert(row);
        for (name, package) in row {
            if !first[name].differing_keys(package).is_empty() {
                return Err(collision(name, &first[name], package, context));
            }
        }
    }
    Ok(())
}

/// The keys that make a common package differ between two rows that would become one job.
fn keys_lost_by_merging(rows: &[Row], packages: &[Packages]) -> Option<BTreeSet<String>> {
    let mut first_in_job = HashMap::new();
    for (row, packages) in rows.iter().zip(packages) {
        for (name, package) in packages {
            let first = *first_in_job
                .entry((&row.shared_values, name))
                .or_insert(package);
            let keys = first.differing_keys(package);
            if !keys.is_empty() {
                return Some(keys.into_iter().map(str::to_owned).collect());
            }
        }
    }
    None
}

impl Package {
    /// The keys to blame for a difference; none if there is none. Rendered text does not say which
    /// key shaped it, so then all that differ are blamed.
    fn differing_keys(&self, other: &Self) -> Vec<&str> {
        let is_same_text = self.inputs == other.inputs && self.description == other.description;
        let suspects = if is_same_text {
            &self.used
        } else {
            &self.variant
        };
        suspects
            .iter()
            .filter(|(key, value)| {
                other
                    .variant
                    .get(*key)
                    .is_some_and(|theirs| theirs != *value)
            })
            .map(|(key, _)| key.as_str())
            .collect()
    }
}

fn collision(name: &str, first: &Package, second: &Package, context: &Context) -> Problem {
    let keys = first.differing_keys(second);
    let values: Vec<_> = keys
        .iter()
        .map(|&key| {
            format!(
                "{key}={} and {key}={}",
                first.variant[key], second.variant[key]
            )
        })
        .collect();
    let cause = format!(
        "the variants {} differ, but would both be written to {name}.conda",
        values.join(", ")
    );
    let listed = keys.join(", ");
    let remedy = if context.format == Format::RattlerBuild {
        format!("list {listed} under `build/variant/use_keys` and keep the hash in `build/string`")
    } else if keys.iter().all(|key| INTERPRETERS.contains(key)) {
        format!("put the version of {listed} into `build/string`")
    } else {
        format!("list {listed} under `build/force_use_keys` and keep the hash in `build/string`")
    };
    Problem::new(&context.file.path, cause).remedy(format!("{remedy}, or pick one with --variant"))
}

fn describe(plan: &Plan, usage: &mut Usage) -> Packages {
    let mut packages = Packages::new();
    for output in &plan.outputs {
        let stage = output
            .stage
            .filter(|_| output.reads_stage())
            .map(|index| &plan.stages[index]);
        let mut used = usage.values(&output.step);
        if let Some(stage) = stage {
            used.extend(usage.values(stage));
        }
        if output.is_noarch() && output.python.is_version_independent {
            used.remove("python");
        }
        let package = Package {
            variant: output.step.variant.clone(),
            inputs: inputs(plan, output, stage),
            description: description(plan, output),
            used,
        };
        packages.insert(output.unsolved_file_name(), package);
    }
    packages
}

fn inputs(plan: &Plan, output: &Output, stage: Option<&Step>) -> Inputs {
    Inputs {
        stage: stage.map(Step::work),
        own: output.step.work(),
        files: output.files.clone(),
        pinned_files: pinned_files(plan, output, &output.step.requirements.run),
        hashed_variant: output.hashed_variant.clone(),
    }
}

/// Takes the whole output, so that a field that is added later cannot be forgotten here.
fn description(plan: &Plan, output: &Output) -> Description {
    let mut pinned = vec![pinned_files(
        plan,
        output,
        &output.step.requirements.constraints,
    )];
    for exports in output.run_exports.lists() {
        pinned.push(pinned_files(plan, output, exports));
    }
    let mut output = output.clone();
    // These are among its inputs.
    output.step.sources.clear();
    // These describe the row, and not the package.
    output.step.variant.clear();
    output.siblings.clear();
    output.stage = None;
    output.evaluated = None;
    Description {
        output,
        pinned_files: pinned,
    }
}

/// The file names of the siblings that `dependencies` pin exactly.
fn pinned_files(plan: &Plan, output: &Output, dependencies: &[Dependency]) -> Vec<String> {
    dependencies
        .iter()
        .filter(|dependency| dependency.is_exact_sibling())
        .filter_map(|dependency| output.siblings.get(dependency.name()))
        .map(|index| plan.outputs[*index].unsolved_file_name())
        .collect()
}
