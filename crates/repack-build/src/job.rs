//! One job, from its first reachable alternative to tested packages.

use std::collections::BTreeMap;

use repack_audit::{Finding, Gpus};
use repack_channel::Channel;
use repack_recipe::{Finalized, Job, Language, Plan};
use repack_wheels::RetryPolicy;

use crate::cache::Part;
use crate::dirs::BuildDirs;
use crate::error::{Error, Failure, Result};
use crate::phases::audit::{Slimming, Supplied};
use crate::phases::label::Labeller;
use crate::phases::lock::{Pins, SolveRequest, solve};
use crate::phases::publish::{BuiltPackage, Placed};
use crate::phases::test::TestedOutput;
use crate::pipeline::{Builder, Pipeline};
use crate::scratch::Scratch;
use crate::secrets::PlanSecrets;
use crate::services::{Environments, Services};
use crate::task::Task;

/// A job that has only its publishing left.
pub(crate) struct Finished {
    /// The chosen value of each key that lists alternatives.
    pub alternative: BTreeMap<String, String>,
    pub findings: Vec<Finding>,
    pub packages: Packages,
}

pub(crate) enum Packages {
    /// Their files lie in the scratch folder.
    Tested(Vec<TestedOutput>, Scratch),
    /// The channel has them all, and they were not built.
    Existing(Vec<BuiltPackage>),
}

/// The final build string and dependencies of each output. With `gpus`, any output with files is taken for slim.
pub fn finalize(
    plan: &Plan,
    gpus: &Gpus,
    services: &Services,
    environments: &Environments,
    task: &Task,
) -> Result<Vec<Finalized>> {
    let request = SolveRequest {
        plan,
        pins: Pins::default(),
        packages: &services.cache.folder(Part::WORK),
    };
    let solved = solve(request, environments, task)?;
    if let Some(labeller) = Labeller::new(plan, gpus, &environments.solver, task) {
        return labeller.expected(&solved.outputs);
    }
    Ok(solved
        .outputs
        .into_iter()
        .map(|output| output.finalized)
        .collect())
}

pub(crate) fn run(job: &Job, builder: Builder, task: &Task) -> Result<Finished, Failure> {
    let plans: Vec<_> = [&job.preferred].into_iter().chain(&job.fallbacks).collect();
    if builder.options.skip_existing {
        for plan in &plans {
            if let Some(finished) = already_built(plan, builder, task)? {
                return Ok(finished);
            }
        }
    }
    let mut unreached = Vec::new();
    let mut remaining = plans.as_slice();
    while let [plan, later @ ..] = remaining {
        remaining = later;
        refuse_batch_scripts(plan)?;
        let scratch = builder.services.scratch.folder(&plan.name)?;
        let secrets =
            PlanSecrets::new(plan, builder.services.runner.environ(), builder.credentials);
        let pipeline = Pipeline {
            builder,
            plan,
            gpus: &builder.options.gpus_for(plan),
            dirs: BuildDirs {
                root: scratch.path(),
            },
            secrets: &secrets,
            companions: &[],
            task,
        };
        let retry_policy = if later.is_empty() {
            RetryPolicy::Retry
        } else {
            RetryPolicy::FailFast
        };
        let locked = match pipeline.lock(retry_policy) {
            Err(Error::Unreachable(places)) => {
                if let (Some(next), Some(place)) = (later.first(), places.last()) {
                    task.notice(&format!(
                        "{} cannot be reached, so repack takes {}\n  {place}",
                        describe(plan),
                        describe(next)
                    ));
                }
                unreached.extend(places);
                continue;
            }
            other => other?,
        };
        return match pipeline.build(locked) {
            Ok(built) => Ok(Finished {
                alternative: plan.alternative.clone(),
                findings: built.findings,
                packages: Packages::Tested(built.outputs, scratch),
            }),
            Err(error) => Err(scratch.fail(error, &secrets.in_metadata)),
        };
    }
    Err(Error::Unreachable(unreached).into())
}

fn describe(plan: &Plan) -> String {
    let pairs: Vec<_> = plan
        .alternative
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.join(", ")
}

/// A package's name can depend on the solve.
fn already_built(plan: &Plan, builder: Builder, task: &Task) -> Result<Option<Finished>> {
    let Builder {
        services,
        environments,
        options,
        ..
    } = builder;
    let request = SolveRequest {
        plan,
        pins: Pins {
            recorded: &options.locked,
        },
        packages: &services.cache.folder(Part::WORK),
    };
    let outputs = solve(request, environments, task)?.outputs;
    let whole: Vec<_> = outputs
        .iter()
        .map(|output| options.output.join(output.key()))
        .collect();
    let gpus = options.gpus_for(plan);
    let files = match Labeller::new(plan, &gpus, &environments.solver, task) {
        Some(labeller) => labeller.published(&outputs, &options.output)?,
        None => Some(whole.clone()).filter(|files| files.iter().all(|file| file.is_file())),
    };
    let Some(files) = files else {
        return Ok(None);
    };
    let mut packages = Vec::new();
    for (output, file) in outputs.iter().zip(files) {
        packages.push(BuiltPackage {
            name: output.name().to_owned(),
            placed: Placed::Skipped,
            tested: None,
            supplied: Supplied::new(),
            slimming: (!whole.contains(&file)).then(Slimming::default),
            file,
        });
    }
    // A build that was killed may have left its package unlisted.
    Channel::open(&options.output)?.index()?;
    Ok(Some(Finished {
        alternative: plan.alternative.clone(),
        findings: Vec::new(),
        packages: Packages::Existing(packages),
    }))
}

/// Fails before any download if a script cannot run on this machine.
pub fn refuse_batch_scripts(plan: &Plan) -> Result<()> {
    for step in plan.steps() {
        if step
            .script
            .as_ref()
            .is_some_and(|script| script.language == Language::Batch)
        {
            let cause = format!(
                "the {} script of {} is a batch file, which cannot run on Linux",
                plan.target, step.name
            );
            let hint = "describe the files with `extra/repack/install` rules (docs/recipes.md), or build it on Windows with conda-build";
            return Err(Error::recipe(&plan.recipe, cause).with_hint(hint));
        }
    }
    Ok(())
}
