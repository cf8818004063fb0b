//! What a package's name and its wheel's name promise to other packages.

use std::collections::BTreeSet;

use rattler_conda_types::{MatchSpec, PackageName, PackageUrl, RepoDataRecord, Subdir};
use repack_audit::{Finding, Lint, name_of};
use repack_env::Solver;

use super::suppliers::names_in;
use crate::manifest::Manifest;
use crate::phases::lock::LockedOutput;
use crate::task::Task;

/// A warning if a channel for dependencies has a package called `name`. `depends` are those of ours.
///
/// A channel that cannot be read gives none: where that matters, a solve reports it.
pub fn hidden_package(
    name: &str,
    depends: &[String],
    platform: Subdir,
    solver: &Solver,
    task: &Task,
) -> Option<Finding> {
    let spec = MatchSpec::from(name.parse::<PackageName>().ok()?);
    let mut theirs = task.wait(solver.matching(vec![spec], platform)).ok()?;
    let channels = solver.channel_urls();
    let channel_of = |record: &RepoDataRecord| {
        channels
            .iter()
            .find(|url| record.url.as_str().starts_with(*url))
    };
    theirs.retain(|record| channel_of(record).is_some() && !solver.is_local(record));
    let newest = theirs
        .iter()
        .max_by_key(|record| &record.package_record.version)?;
    let channel = name_of(channel_of(newest)?.trim_end_matches('/'));
    let needs_python = |depends: &[String]| names_in(depends).contains("python");
    let consequence = if needs_python(&newest.package_record.depends) && !needs_python(depends) {
        "which is a Python module: packages that need it will solve with this one, and then fail to import it"
    } else {
        "so its dependents get these files; with pixi, or any strict priority, those that need another version no longer solve"
    };
    let version = &newest.package_record.version;
    Some(Lint::HidesPackage.at(
        name,
        format!("hides {channel}'s package of that name (up to {version}), {consequence}"),
    ))
}

fn is_extension_module(path: &str) -> bool {
    let name = name_of(path);
    name.contains(".cpython-") && name.ends_with(".so")
        || name.ends_with(".abi3.so")
        || name.ends_with(".pyd")
}

/// Of the wheels that the output has files of.
///
/// pixi takes a purl to mean that a PyPI requirement is met, which is untrue if the wheel's extension module is left out.
pub(super) fn purls(locked: &LockedOutput, manifest: &Manifest) -> BTreeSet<PackageUrl> {
    let origins = manifest
        .entries
        .values()
        .filter_map(|entry| entry.origin.as_ref());
    let used = BTreeSet::from_iter(origins.filter_map(|origin| origin.source));
    let has_module = manifest
        .entries
        .keys()
        .any(|path| is_extension_module(path));
    let sources = used
        .into_iter()
        .filter_map(|position| locked.work.sources.get(position));
    sources
        .filter(|source| {
            has_module
                || !source
                    .inventory
                    .keys()
                    .any(|path| is_extension_module(path))
        })
        .filter_map(|source| {
            format!("pkg:pypi/{}", source.record.pypi_project()?)
                .parse()
                .ok()
        })
        .collect()
}
