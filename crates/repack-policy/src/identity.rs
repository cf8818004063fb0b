//! Which of PyPI's projects a package is, where its files cannot be looked at.

use std::collections::HashMap;
use std::sync::LazyLock;

use rattler_conda_types::PackageRecord;
use repack_channel::{INTERPRETER, name_in};
use repack_package::Project;

static PYPI_NAMES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let rows = include_str!("pypi_names.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.split_once(' ')).collect()
});

/// Those that its record names as purls.
pub(crate) fn declared(record: &PackageRecord) -> Vec<Project> {
    let purls = record
        .purls
        .iter()
        .flatten()
        .filter(|purl| purl.package_type() == "pypi");
    let version = record.version.to_string();
    purls
        .filter_map(|purl| Project::new(purl.name(), purl.version().unwrap_or(&version)))
        .collect()
}

/// The project that a Python package of that name usually is.
pub(crate) fn by_name(package: &str, version: &str) -> Option<Project> {
    Project::new(PYPI_NAMES.get(package).unwrap_or(&package), version)
}

/// A policy errs on the side of denying, so it takes a Python package for the project of its name.
pub(crate) fn presumed(record: &PackageRecord) -> Vec<Project> {
    let mut projects = declared(record);
    let needs_python = record
        .depends
        .iter()
        .any(|spec| name_in(spec) == INTERPRETER);
    if projects.is_empty() && (needs_python || record.noarch.is_python()) {
        projects.extend(by_name(
            record.name.as_normalized(),
            &record.version.to_string(),
        ));
    }
    projects
}
