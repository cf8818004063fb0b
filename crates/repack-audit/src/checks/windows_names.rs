//! Can Windows hold each file of a package that it may install?

use std::collections::BTreeMap;

use rattler_conda_types::Subdir;

use crate::floors::specs_named;
use crate::lint::{Finding, Lint, Severity};
use crate::subject::Subject;

const FORBIDDEN: [char; 8] = ['<', '>', ':', '"', '|', '?', '*', '\\'];
const DEVICES: [&str; 4] = ["con", "prn", "aux", "nul"];
const NUMBERED_DEVICES: [&str; 2] = ["com", "lpt"];
const NOT_WINDOWS: [&str; 4] = ["__unix", "__linux", "__glibc", "__osx"];

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    if !reaches_windows(subject) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    let mut by_lower_case = BTreeMap::new();
    for path in &subject.contents.paths {
        if let Some(character) = path.chars().find(|c| FORBIDDEN.contains(c) || *c < ' ') {
            let message = format!("has {character:?} in its name, which Windows forbids");
            let finding = Lint::WindowsName.at(path, message);
            // A noarch package still serves the other platforms, and a backslash only makes a folder.
            if subject.target.is_windows() && character != '\\' {
                findings.push(finding.rated(Severity::Error));
            } else {
                findings.push(finding);
            }
        } else if let Some(fault) = path.split('/').find_map(fault_of) {
            findings.push(Lint::WindowsName.at(path, fault));
        }
        if let Some(twin) = by_lower_case.insert(path.to_lowercase(), path) {
            let message = format!("differs from {twin} only in case, so Windows keeps one of them");
            findings.push(Lint::WindowsName.at(path, message));
        }
    }
    findings
}

fn reaches_windows(subject: &Subject) -> bool {
    if subject.target != Subdir::NoArch {
        return subject.target.is_windows();
    }
    let is_for_others = subject
        .platform_in_name()
        .is_some_and(|platform| !platform.is_windows());
    !is_for_others && specs_named(subject.depends, &NOT_WINDOWS).is_empty()
}

/// What is wrong with the name of one file or folder.
fn fault_of(name: &str) -> Option<String> {
    if name.ends_with(['.', ' ']) {
        return Some(format!("Windows drops the dot or space that ends `{name}`"));
    }
    let stem = name.split('.').next()?.trim_end().to_lowercase();
    let unnumbered = stem.strip_suffix(|last| matches!(last, '1'..='9'));
    let is_device = DEVICES.contains(&stem.as_str())
        || unnumbered.is_some_and(|device| NUMBERED_DEVICES.contains(&device));
    is_device.then(|| format!("Windows takes `{name}` for a device"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_and_endings_are_faults() {
        for name in ["aux.h", "NUL", "Con.tar.gz", "com1", "LPT9.txt", "a.", "a "] {
            assert!(fault_of(name).is_some(), "{name}");
        }
        for name in ["auxiliary.h", "com", "com10", "a.aux", ".hidden", "aux1"] {
            assert_eq!(fault_of(name), None, "{name}");
        }
    }
}
