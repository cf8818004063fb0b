//! Asking pip for its settings and uv for its choice, with the helper programs installed if need be.

use repack_build::{Part, Services, Task};
use repack_env::Tool;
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
