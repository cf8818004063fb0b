//! Does the package still serve the GPUs that it should?

use std::collections::BTreeMap;

use super::Subject;
use crate::{Finding, GpuTarget, Lint, Severity, gpu_targets};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let binaries = &subject.contents.binaries;
    let unread = binaries.iter().filter_map(|(path, binary)| {
        Some(
            Lint::GpuFloor
                .at(path, binary.gpu_problem?)
                .rated(Severity::Skipped),
        )
    });
    let targets = gpu_targets(binaries.values());
    let oldest = targets.iter().filter_map(GpuTarget::capability).min();
    let unserved = subject
        .gpu_floor
        .zip(oldest)
        .filter(|(floor, _)| !targets.iter().any(|target| target.runs_on(*floor)));
    let too_new = unserved.map(|(floor, oldest)| {
        Lint::GpuFloor.at(
            subject.name,
            format!("has no code that runs on sm_{floor}; its oldest is for sm_{oldest}"),
        )
    });
    unread.chain(too_new).collect()
}

/// Compares the targets of each SONAME with those that the package `previous` had for it.
pub fn dropped_gpu_targets(
    now: &Subject,
    previous: &str,
    before: &BTreeMap<String, Vec<String>>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &now.contents.binaries {
        let is_served = |old: &&String| match old
            .strip_prefix("sm_")
            .and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok())
        {
            Some(gpu) => binary.gpu_targets.iter().any(|target| target.runs_on(gpu)),
            None => {
                old.starts_with("compute_")
                    || binary
                        .gpu_targets
                        .iter()
                        .any(|target| target.to_string() == **old)
            }
        };
        let old = before
            .get(binary.soname.as_ref().unwrap_or(path))
            .into_iter()
            .flatten();
        let dropped: Vec<_> = old.filter(|old| !is_served(old)).cloned().collect();
        if !dropped.is_empty() {
            findings.push(Lint::GpuTargetsDropped.at(
                path,
                format!(
                    "no longer runs on {}, as it did in {previous}",
                    dropped.join(", ")
                ),
            ));
        }
    }
    findings
}
