//! The test of Python projects that need each other, in one environment.

mod probe;
mod report;
mod requirements;

use std::collections::BTreeSet;
use std::path::Path;

use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_channel::INSTALLER;
use repack_env::{Fallback, Install, Solution, Solve, parse_specs};
use repack_recipe::ProjectTest;

use super::run::Tester;
use crate::error::Result;
use crate::services::this_platform;
use crate::task::Task;
pub use report::{Tally, TestedTogether};

#[derive(Clone, Copy)]
pub(super) struct Projects<'a> {
    pub tests: &'a [&'a ProjectTest],
    /// All the packages of their job.
    pub records: &'a [RepoDataRecord],
    pub platform: Subdir,
    /// The folder that those lie under.
    pub scratch: &'a Path,
    /// A new folder for this test alone.
    pub folder: &'a Path,
}

impl Tester<'_> {
    pub(super) fn test_together(&self, projects: Projects, task: &Task) -> Result<TestedTogether> {
        // conda and mamba add pip. pixi does not, so the modules must import without it.
        self.solve_together(projects, &[INSTALLER], task)?;
        let solution = self.solve_together(projects, &[], task)?;
        let prefix = projects.folder.join("prefix");
        let phase = task.begin("install", &format!("{} packages", solution.records.len()));
        task.wait(self.environments.installer.install(Install {
            prefix: &prefix,
            records: &solution.records,
            platform: projects.platform,
            scratch: projects.scratch,
        }))?;
        drop(phase);
        requirements::check(projects.tests, &prefix)?;

        let obstacle = if projects.platform != this_platform() {
            format!("{} programs cannot run on this machine", projects.platform)
        } else if solution.is_fallback {
            "the stack needs a newer glibc than this machine has".into()
        } else {
            let prober = probe::Prober {
                prefix: &prefix,
                folder: projects.folder,
                runner: self.runner,
                task,
            };
            return prober.probe_all(projects.tests, self.budget.threads_per_job());
        };
        Ok(TestedTogether {
            obstacle: Some(obstacle),
            ..TestedTogether::default()
        })
    }

    fn solve_together(&self, projects: Projects, others: &[&str], task: &Task) -> Result<Solution> {
        let pythons =
            BTreeSet::from_iter(projects.tests.iter().map(|test| test.python_spec.as_str()));
        let own = projects
            .records
            .iter()
            .map(|record| record.package_record.name.as_source());
        let specs = pythons.into_iter().chain(others.iter().copied()).chain(own);
        let request = Solve {
            specs: &parse_specs(&Vec::from_iter(specs.map(str::to_owned)))?,
            platform: projects.platform,
            unpublished: projects.records,
            for_any_machine: false,
        };
        task.wait(
            self.environments
                .solver
                .solve_with_fallback(request, Fallback::AnyGlibc),
        )
    }
}
