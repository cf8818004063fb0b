//! Does a package that every platform installs hold a binary for one of them?

use rattler_conda_types::Subdir;

use crate::facts::{Binary, Format};
use crate::floors::specs_named;
use crate::lint::{Finding, Lint, Severity};
use crate::paths::{is_on_search_path, is_only_for_linking};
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
            let finding = Lint::BinaryInNoarch.at(path, message);
            findings.push(match is_indispensable(subject, path) {
                true => finding.rated(Severity::Error),
                false => finding,
            });
        }
    }
    findings
}

/// A library or a program in its usual place, or a module for one Python that has no source to fall back on.
fn is_indispensable(subject: &Subject, path: &str) -> bool {
    let lacks_source = |(module, _)| !subject.contents.paths.contains(&format!("{module}.py"));
    let names_its_system =
        !specs_named(subject.depends, &["__linux", "__glibc", "__win"]).is_empty();
    (is_on_search_path(path) && !names_its_system)
        || path.split_once(".cpython-").is_some_and(lacks_source)
}

/// Cross-compilers take their libraries from `targets` and sysroots, and pip copies its launchers.
pub(super) fn is_data(path: &str, binary: &Binary) -> bool {
    let is_launcher =
        binary.format == Format::Pe && !binary.is_library && path.contains("site-packages/");
    is_launcher || path.starts_with("targets/") || is_only_for_linking(path)
}
