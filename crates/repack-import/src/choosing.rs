//! Asking pip for its settings and uv for its choice, with the helper programs installed if need be.

use pep440_rs::Version;
use repack_build::{Environments, Part, Services, Task};
use repack_channel::INTERPRETER;
use repack_env::{Tool, parse_specs};
use repack_wheels::{Choice, Indexes, Requirements, Resolver, Target};

use crate::error::Result;

pub fn indexes_of_pip(services: &Services, task: &Task) -> Result<Indexes> {
    let python = task.wait(services.tools.cached(Tool::PIP))?;
    Ok(task.wait(Indexes::of_pip(&python, &services.runner))?)
}

pub fn resolve(
    requirements: &Requirements,
    indexes: &Indexes,
    target: Target,
    services: &Services,
    task: &Task,
) -> Result<Choice> {
    let uv = task.wait(services.tools.cached(Tool::UV))?;
    let python = task.wait(services.tools.cached(Tool::PIP))?;
    let _phase = task.begin("resolve", &target.to_string());
    let scratch = services.scratch.folder("resolve")?;
    let resolver = Resolver {
        uv: &uv,
        python: &python,
        runner: &services.runner,
        scratch: scratch.path(),
        cache: &services.cache.folder(Part::METADATA).join("uv"),
        offline: services.downloads.fetcher.offline,
    };
    let resolved = task.wait(resolver.resolve(requirements, indexes, target))?;
    task.warn_of(&resolved.warnings);
    Ok(resolved.choice)
}

/// The last place of the newest Python that the channels have for `target`.
pub fn newest_python_patch(
    target: Target,
    environments: &Environments,
    task: &Task,
) -> Result<u64> {
    let query = async {
        let specs = parse_specs([&INTERPRETER.to_owned()])?;
        environments.solver.matching(specs, target.subdir()).await
    };
    let pythons = task.wait(query)?;
    let patches = pythons.iter().filter_map(|record| {
        let version: Version = record.package_record.version.to_string().parse().ok()?;
        match *version.release() {
            [3, minor, patch] if minor == target.python.minor => Some(patch),
            _ => None,
        }
    });
    let newest = patches.max();
    // With no Python at all, it comes from elsewhere.
    if newest.is_none() && !pythons.is_empty() {
        task.warn_of(&[format!(
            "the channels have no {target}, so these packages cannot be installed with it; change --python, or add a channel that has it"
        )]);
    }
    Ok(newest.unwrap_or(Target::LATEST_PATCH))
}
