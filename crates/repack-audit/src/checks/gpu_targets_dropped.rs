//! Does each library still serve the GPUs that it served in the previous build?

use std::collections::BTreeMap;

use crate::facts::Binary;
use crate::lint::{Finding, Lint};
use crate::subject::Subject;

/// Compares the targets of each SONAME with those that the package `previous` had for it.
pub fn dropped_gpu_targets(
    now: &Subject,
    previous: &str,
    before: &BTreeMap<String, Vec<String>>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &now.contents.binaries {
        let Some(old_targets) = before.get(binary.soname.as_ref().unwrap_or(path)) else {
            continue;
        };
        let mut dropped = old_targets.clone();
        dropped.retain(|old| !still_serves(binary, old));
        if !dropped.is_empty() {
            let message = format!(
                "no longer runs on {}, as it did in {previous}",
                dropped.join(", ")
            );
            findings.push(Lint::GpuTargetsDropped.at(path, message));
        }
    }
    findings
}

/// Any code that runs on an NVIDIA GPU serves it, while an AMD one needs its own. PTX names no GPU to lose.
fn still_serves(binary: &Binary, old: &str) -> bool {
    let mut targets = binary.gpu_targets.iter();
    if let Some(number) = old.strip_prefix("sm_")
        && let Ok(gpu) = number.trim_end_matches(['a', 'f']).parse()
    {
        return targets.any(|target| target.runs_on(gpu));
    }
    old.starts_with("compute_") || targets.any(|target| target.to_string() == old)
}
