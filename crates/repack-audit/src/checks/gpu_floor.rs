//! Does each library run on the oldest GPU that must work?

use crate::facts::gpu_targets;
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
    let Some(floor) = subject.gpu_floor else {
        return findings;
    };
    let all_targets = gpu_targets(binaries.values());
    let some_code_runs = all_targets.iter().any(|target| target.runs_on(floor));
    for (path, binary) in binaries {
        let Some(oldest) = binary.oldest_gpu() else {
            continue;
        };
        let runs = binary
            .gpu_targets
            .iter()
            .any(|target| target.runs_on(floor));
        if runs || (some_code_runs && binary.gpu_problem.is_some()) {
            continue;
        }
        let message = format!("has no code that runs on sm_{floor}; its oldest is for sm_{oldest}");
        let finding = Lint::GpuFloor.at(path, message);
        // A sample or a benchmark for newer GPUs leaves the libraries usable.
        if some_code_runs && !binary.is_library {
            findings.push(finding.rated(Severity::Warning));
        } else {
            findings.push(finding);
        }
    }
    findings
}
