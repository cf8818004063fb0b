//! An output's exact pins on slim builds of the channels.

use rattler_conda_types::PackageRecord;
use repack_audit::{Finding, Lint};
use repack_gpu::Gpus;

use crate::phases::lock::SolvedOutput;
use crate::slim_builds::{ExactPin, slimmed_for};

/// The slim packages that it was built with, and that it depends on by their build strings.
pub(crate) fn pinned_slim_builds(solved: &SolvedOutput) -> Vec<&PackageRecord> {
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

/// A finding if `package` is a slim build that leaves out one of `gpus`.
pub(crate) fn misfit(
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
pub(super) fn pins_for_other_gpus(solved: &SolvedOutput, gpus: &Gpus) -> Vec<Finding> {
    let pinned = pinned_slim_builds(solved).into_iter();
    pinned
        .filter_map(|package| misfit(solved, package, gpus, "pins"))
        .collect()
}
