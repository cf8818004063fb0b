//! Which of PyPI's projects a package is, where its files cannot be looked at.

use std::collections::HashMap;
use std::sync::LazyLock;

use rattler_conda_types::{PackageName, PackageRecord, Version};
use repack_channel::{INTERPRETER, is_imported, name_in, pins};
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
        let (name, version) = (record.name.as_normalized(), record.version.to_string());
        projects.extend(by_name(name, &version));
        // conda-forge's name for a project without its optional dependencies.
        projects.extend(
            name.strip_suffix("-base")
                .and_then(|name| by_name(name, &version)),
        );
        projects.dedup();
    }
    projects
}

/// What a stack takes from other channels, as far as its pins and its `locked` projects tell.
pub(crate) fn foreign_members(
    stack: &PackageRecord,
    locked: &[Project],
) -> Vec<(PackageRecord, Vec<Project>)> {
    let record = |name: &str, version: &str, build: &str| {
        let version = version.parse::<Version>().ok()?;
        Some(PackageRecord::new(
            PackageName::new_unchecked(name),
            version,
            build.parse().ok()?,
        ))
    };
    let mut unpinned = locked.to_vec();
    let mut members = Vec::new();
    for (name, (version, build)) in pins(&stack.depends) {
        let names = [name, name.trim_end_matches("-pypi")];
        let is_its = |project: &mut Project| {
            names.iter().any(|name| {
                [by_name(name, ""), Project::new(name, "")]
                    .iter()
                    .flatten()
                    .any(|own| own.name == project.name)
            })
        };
        let projects = unpinned.extract_if(.., is_its).collect();
        if !is_imported(build) {
            members.extend(record(name, version, build).map(|record| (record, projects)));
        }
    }
    for project in unpinned {
        members.extend(
            record(&project.name, &project.version, "0").map(|record| (record, vec![project])),
        );
    }
    members
}
