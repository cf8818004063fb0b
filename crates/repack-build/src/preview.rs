//! What can be known of a plan's packages without building them.

use repack_gpu::Gpus;
use repack_recipe::{Finalized, Language, Plan};

use crate::cache::Part;
use crate::error::{Error, Result};
use crate::phases::label::Labeller;
use crate::phases::lock::{Pins, SolveRequest, solve};
use crate::services::{Environments, Services};
use crate::task::Task;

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
    if let Some(labeller) = Labeller::new(gpus, &environments.solver, task) {
        return labeller.expected(&solved.outputs);
    }
    Ok(solved
        .outputs
        .into_iter()
        .map(|output| output.finalized)
        .collect())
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
