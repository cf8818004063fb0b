//! Does the package declare the x86-64 level that its binaries are marked with?

use rattler_conda_types::Subdir;

use crate::floors::{declared_floor, specs_named};
use crate::lint::{Finding, Lint};
use crate::paths::{is_on_search_path, is_only_for_linking};
use crate::subject::Subject;

const LEVEL_PACKAGES: [&str; 2] = ["_x86_64-microarch-level", "x86_64-microarch-level"];
const BASELINE: u32 = 1;
const HIGHEST: u32 = 4;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let declared = declared_level(subject.depends);
    // Elsewhere, a binary may be one of several among which the package chooses by the CPU.
    let is_unavoidable = |path: &str, level| {
        is_on_search_path(path)
            || subject
                .native_binaries()
                .all(|(_, other)| other.cpu_level >= Some(level))
    };
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        let Some(level) = binary.cpu_level else {
            continue;
        };
        // The loader looks into such a folder only on a CPU that can run what it holds.
        let is_chosen_by_loader = path.contains("glibc-hwcaps/");
        if level > declared && !is_chosen_by_loader && !is_only_for_linking(path) {
            let bound = format!("{} >={level}", LEVEL_PACKAGES[0]);
            let finding = Lint::CpuLevel.at(
                path,
                format!("older CPUs than x86-64-v{level} refuse it, so it needs `{bound}`"),
            );
            findings.push(
                match is_unavoidable(path, level) && subject.target == Subdir::Linux64 {
                    true => finding.mended_by(bound),
                    false => finding,
                },
            );
        }
    }
    findings
}

fn declared_level(depends: &[String]) -> u32 {
    let floor = declared_floor(depends, &LEVEL_PACKAGES);
    let mut level = floor.map_or(BASELINE, |floor| floor.major());
    for spec in specs_named(depends, &["__archspec"]) {
        if let Some(microarchitecture) = spec.build {
            level = level.max(level_of(&microarchitecture.to_string()));
        }
    }
    level
}

/// A recipe that names a processor, such as `zen3`, is trusted to have chosen it.
fn level_of(microarchitecture: &str) -> u32 {
    match microarchitecture.strip_prefix("x86_64_v") {
        Some(number) => number.parse().unwrap_or(BASELINE),
        None if microarchitecture == "x86_64" || microarchitecture.contains('*') => BASELINE,
        None => HIGHEST,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_declare_a_level_counts() {
        for (spec, expected) in [
            ("libgcc >=4", 1),
            ("_x86_64-microarch-level", 1),
            ("_x86_64-microarch-level >=3", 3),
            ("x86_64-microarch-level 2.*", 2),
            ("__archspec 1 x86_64_v3", 3),
            ("__archspec 1.* x86_64", 1),
            ("__archspec 1 *", 1),
            ("__archspec 1 zen3", 4),
        ] {
            assert_eq!(declared_level(&[spec.to_owned()]), expected, "{spec}");
        }
    }
}
