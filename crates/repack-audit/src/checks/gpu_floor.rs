//! Does some code run on the oldest GPU that must work?

use crate::facts::{GpuTarget, gpu_targets};
use crate::lint::{Finding, Lint, Severity};
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let binaries = &subject.contents.binaries;
    let mut findings = Vec::new();
    for (path, binary) in binaries {
        if let Some(problem) = binary.gpu_problem {
            findings.push(Lint::GpuFloor.at(path, problem).rated(Severity::Skipped));
        }
    }
    let targets = gpu_targets(binaries.values());
    if let Some(floor) = subject.gpu_floor
        && let Some(oldest) = targets.iter().filter_map(GpuTarget::capability).min()
        && !targets.iter().any(|target| target.runs_on(floor))
    {
        let message = format!("has no code that runs on sm_{floor}; its oldest is for sm_{oldest}");
        findings.push(Lint::GpuFloor.at(subject.name, message));
    }
    findings
}
