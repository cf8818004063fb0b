//! Does a package that every platform installs hold a binary for one of them?

use rattler_conda_types::Subdir;

use crate::facts::{Binary, Format};
use crate::lint::{Finding, Lint};
use crate::paths::is_only_for_linking;
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    if subject.target != Subdir::NoArch || subject.platform_in_name().is_some() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        if !is_data(path, binary) {
            let message = format!(
                "is a binary for {} {}, but every platform installs a noarch package",
                binary.machine,
                binary.format.system()
            );
            findings.push(Lint::BinaryInNoarch.at(path, message));
        }
    }
    findings
}

/// Cross-compilers take their libraries from `targets` and sysroots, and pip copies its launchers.
fn is_data(path: &str, binary: &Binary) -> bool {
    let is_launcher =
        binary.format == Format::Pe && !binary.is_library && path.contains("site-packages/");
    is_launcher || path.starts_with("targets/") || is_only_for_linking(path)
}
