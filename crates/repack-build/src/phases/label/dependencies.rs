//! The slim builds among the packages of other recipes that an output needs.

use std::collections::BTreeSet;

use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use repack_audit::{Finding, Lint};
use repack_env::{Solve, Solver, parse_specs};
use repack_gpu::Gpus;

use super::build_string::{build_pattern, gpus_of_build};
use super::exact_pin::ExactPin;
use super::labels::{Candidate, FEATURE};
use crate::error::{Error, Result};
use crate::phases::lock::SolvedOutput;
use crate::task::Task;

/// `None` for a whole build. Another tool's build string may name a GPU too.
fn slimmed_for(package: &PackageRecord) -> Option<Gpus> {
    let is_slim = package
        .track_features
        .iter()
        .any(|feature| feature == FEATURE);
    gpus_of_build(package.build.as_str()).filter(|_| is_slim)
}

/// The slim packages that it was built with, and that it depends on by their build strings.
pub(super) fn pinned_slim_builds(solved: &SolvedOutput) -> Vec<&PackageRecord> {
    let pins: Vec<_> = solved
        .finalized
        .depends
        .iter()
        .filter_map(ExactPin::parse)
        .collect();
    let steps = [&solved.own].into_iter().chain(&solved.stage);
    let records = steps.flat_map(|step| step.build.iter().chain(&step.host));
    let mut packages: Vec<_> = records.map(|record| &record.package_record).collect();
    packages.retain(|package| {
        slimmed_for(package).is_some()
            && pins
                .iter()
                .any(|pin| pin.is_of(package.name.as_normalized(), package.build.as_str()))
    });
    packages
}

fn misfit(
    solved: &SolvedOutput,
    package: &PackageRecord,
    gpus: &Gpus,
    verb: &str,
) -> Option<Finding> {
    let theirs = slimmed_for(package).filter(|theirs| !theirs.cover(gpus))?;
    let message = format!(
        "{verb} a build of {} that is only for {theirs}",
        package.name.as_source()
    );
    Some(Lint::SlimDependency.at(solved.name(), message))
}

/// An exact pin would give that build to all its users.
pub(crate) fn pins_for_other_gpus(solved: &SolvedOutput, gpus: &Gpus) -> Vec<Finding> {
    let pinned = pinned_slim_builds(solved).into_iter();
    pinned
        .filter_map(|package| misfit(solved, package, gpus, "pins"))
        .collect()
}

#[derive(Default)]
pub(super) struct SlimDependencies {
    /// The whole builds that the output pins, and whose slim builds the channels have.
    pub pinned: Vec<Candidate>,
    /// The packages whose slim builds it can be installed with.
    pub names: BTreeSet<String>,
    /// Warnings about those that the channels have only for other GPUs.
    pub findings: Vec<Finding>,
}

pub(super) struct Channels<'a> {
    pub gpus: &'a Gpus,
    pub solver: &'a Solver,
    pub task: &'a Task,
}

impl Channels<'_> {
    pub fn slim_dependencies(&self, solved: &SolvedOutput) -> Result<SlimDependencies> {
        let is_sibling = |name: &str| solved.output.siblings.contains_key(name);
        let platform = solved.plan.target;
        let mut found = SlimDependencies::default();
        let mut specs = solved.finalized.depends.clone();
        specs.retain(|spec| !spec.starts_with("__"));
        for spec in &mut specs {
            if let Some(pin) = ExactPin::parse(spec).filter(|pin| !is_sibling(&pin.name))
                && !self
                    .with_slim_builds(vec![pin.slim(spec, self.gpus)], platform)?
                    .is_empty()
            {
                *spec = pin.slim(spec, self.gpus);
                found.pinned.push(Candidate {
                    name: pin.name,
                    build: pin.build,
                    has_gpu_code: true,
                    ..Candidate::default()
                });
            }
        }

        let mut needed = self.solve(&specs, solved)?.unwrap_or_default();
        let names = needed
            .iter()
            .map(|record| record.package_record.name.as_normalized());
        let patterns = names
            .filter(|name| !is_sibling(name))
            .map(|name| self.pattern_for(name));
        for name in self.with_slim_builds(patterns.collect(), platform)? {
            specs.push(self.pattern_for(&name));
            if let Some(records) = self.solve(&specs, solved)? {
                needed = records;
                found.names.insert(name);
            } else {
                specs.pop();
            }
        }
        let misfits = needed
            .iter()
            .filter_map(|record| misfit(solved, &record.package_record, self.gpus, "can only get"));
        found.findings = misfits
            .map(|finding| finding.rated(repack_audit::Severity::Warning))
            .collect();
        Ok(found)
    }

    fn pattern_for(&self, name: &str) -> String {
        format!("{name} * {}", build_pattern(self.gpus))
    }

    /// The names of the slim builds that meet one of `specs`.
    fn with_slim_builds(&self, specs: Vec<String>, platform: Subdir) -> Result<BTreeSet<String>> {
        let records = self
            .task
            .wait(self.solver.matching(parse_specs(&specs)?, platform))?;
        let slim = records
            .iter()
            .map(|record| &record.package_record)
            .filter(|package| slimmed_for(package).is_some());
        Ok(slim
            .map(|package| package.name.as_normalized().to_owned())
            .collect())
    }

    /// `None` if there is no solution, which the audit reports.
    fn solve(
        &self,
        specs: &[String],
        solved: &SolvedOutput,
    ) -> Result<Option<Vec<RepoDataRecord>>> {
        let request = Solve {
            specs: &parse_specs(specs)?,
            platform: solved.plan.target,
            unpublished: &solved.siblings,
            for_any_machine: true,
        };
        match self.task.wait(self.solver.solve(request)) {
            Err(Error::Environment(_)) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
