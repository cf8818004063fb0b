//! Does something link to each library package that a host requirement exported?

use crate::lint::{Finding, Lint};
use crate::loader::linked_packages;
use crate::paths::has_library_name;
use crate::subject::{Subject, Supplier};

/// Compilers export these whether or not the code uses them.
const COMPILER_RUNTIMES: [&str; 8] = [
    "libgcc",
    "libstdcxx",
    "libgfortran",
    "libgomp",
    "_openmp_mutex",
    "vc",
    "ucrt",
    "python",
];

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    if subject.contents.binaries.is_empty() {
        return Vec::new();
    }
    let linked = linked_packages(subject);
    let mut findings = Vec::new();
    for supplier in subject.suppliers.unwrap_or_default() {
        let name = &supplier.name;
        let should_be_linked =
            supplier.is_exported && has_libraries(supplier) && !is_compiler_runtime(name);
        if should_be_linked && !linked.contains_key(name) {
            findings.push(Lint::UnusedDependency.at(name, "no binary links to this dependency"));
        }
    }
    findings
}

fn has_libraries(supplier: &Supplier) -> bool {
    let mut files = supplier.files.iter();
    files.any(|file| has_library_name(file))
}

fn is_compiler_runtime(name: &str) -> bool {
    COMPILER_RUNTIMES
        .iter()
        .any(|runtime| name.starts_with(runtime))
}
