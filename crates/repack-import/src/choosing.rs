//! Asking pip for its choice, with the helper program installed if need be.

use pep440_rs::Version;
use repack_build::{Environments, Part, Services, Task};
use repack_channel::INTERPRETER;
use repack_env::{Tool, parse_specs};
use repack_wheels::{Choice, IndexOptions, Indexes, Requirements, Resolved, Resolver, Target};

use crate::error::Result;

pub struct Pip<'a> {
    pub options: &'a IndexOptions,
    pub services: &'a Services,
    pub task: &'a Task,
}

impl Pip<'_> {
    pub fn resolve(&self, requirements: &Requirements, target: Target) -> Result<Resolved> {
        self.with_resolver(|resolver| {
            let _phase = self.task.begin("resolve", &target.to_string());
            Ok(self.task.wait(resolver.resolve(requirements, target))?)
        })
    }

    /// A lock file of local wheels needs no helper program.
    pub fn indexes_for(&self, choice: &Choice) -> Result<Indexes> {
        if choice.urls().next().is_none() {
            return Ok(Indexes::default());
        }
        self.with_resolver(|resolver| Ok(self.task.wait(resolver.indexes_for(choice))?))
    }

    fn with_resolver<T>(&self, work: impl FnOnce(Resolver) -> Result<T>) -> Result<T> {
        let services = self.services;
        let python = self.task.wait(services.tools.cached(Tool::RESOLVER))?;
        let scratch = services.scratch.folder("resolve")?;
        work(Resolver {
            python: &python,
            runner: &services.runner,
            options: self.options,
            scratch: scratch.path(),
            cache: &services
                .cache
                .folder(Part::METADATA)
                .join(Part::INDEX_ANSWERS),
            offline: services.downloads.fetcher.offline,
        })
    }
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
