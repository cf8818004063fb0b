//! What a package's name and its wheel's name promise to other packages.

use std::collections::BTreeSet;

use rattler_conda_types::{MatchSpec, PackageName, PackageUrl, RepoDataRecord, Subdir};
use repack_audit::{Finding, Lint, has_library_name, name_of};
use repack_digest::sha256_of_bytes;
use repack_env::Solver;
use repack_wheels::is_extension_module;

use super::suppliers::names_in;
use crate::error::Result;
use crate::manifest::Manifest;
use crate::phases::lock::LockedOutput;
use crate::services::Environments;
use crate::task::Task;

/// How far a metapackage is followed to the packages that have its files.
const MAX_DEPTH: usize = 4;

fn needs_python(depends: &[String]) -> bool {
    names_in(depends).contains("python")
}

/// The newest package of that name in the channels for dependencies, and its channel's name.
fn newest_elsewhere(
    name: &str,
    platform: Subdir,
    solver: &Solver,
    task: &Task,
) -> Option<(RepoDataRecord, String)> {
    let spec = MatchSpec::from(name.parse::<PackageName>().ok()?);
    let theirs = task.wait(solver.matching(vec![spec], platform)).ok()?;
    let channels = solver.channel_urls();
    let with_channel = theirs
        .into_iter()
        .filter(|record| !solver.is_local(record))
        .filter_map(|record| {
            let channel = channels
                .iter()
                .find(|url| record.url.as_str().starts_with(*url))?;
            Some((record, name_of(channel.trim_end_matches('/')).to_owned()))
        });
    with_channel.max_by(|(a, _), (b, _)| a.package_record.version.cmp(&b.package_record.version))
}

/// The name of a library, a program or a header, whatever its release.
fn stem(path: &str) -> Option<String> {
    let is_telling = has_library_name(path)
        || path
            .split('/')
            .any(|folder| ["bin", "include"].contains(&folder));
    name_of(path)
        .split('.')
        .next()
        .filter(|_| is_telling)
        .map(str::to_lowercase)
}

/// The channel in which `name` is other software than a package of native code with the files `paths`.
///
/// With no `paths`, only a Python module counts as such.
pub fn channel_of_unrelated(
    name: &str,
    paths: &BTreeSet<String>,
    platform: Subdir,
    environments: &Environments,
    task: &Task,
) -> Result<Option<String>> {
    let newest = |name: &str| newest_elsewhere(name, platform, &environments.solver, task);
    let Some((record, channel)) = newest(name) else {
        return Ok(None);
    };
    let own = BTreeSet::from_iter(paths.iter().filter_map(|path| stem(path)));
    if needs_python(&record.package_record.depends) {
        return Ok(Some(channel));
    } else if own.is_empty() {
        return Ok(None);
    }
    let mut parts = vec![record];
    for _ in 0..MAX_DEPTH {
        for part in &parts {
            let theirs = task.wait(environments.info.files_of(part))?;
            if theirs
                .iter()
                .filter_map(|path| stem(path))
                .any(|stem| own.contains(&stem))
            {
                return Ok(None);
            }
        }
        let needed = names_in(parts.iter().flat_map(|part| &part.package_record.depends));
        let namesakes = needed
            .iter()
            .filter(|other| other.contains(name.trim_start_matches("lib")));
        parts = namesakes
            .filter_map(|other| Some(newest(other)?.0))
            .collect();
    }
    Ok(Some(channel))
}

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
    let (newest, channel) = newest_elsewhere(name, platform, solver, task)?;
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

/// Wheels of libraries often have an empty `__init__.py`, which is no code.
fn is_python_code(path: &str, sha256: &str) -> bool {
    is_extension_module(path) || (path.ends_with(".py") && sha256 != sha256_of_bytes(""))
}

/// Of the wheels that the output has files of.
///
/// pixi takes a purl to mean that a PyPI requirement is met, which is untrue if the wheel's Python code is left out.
pub(super) fn purls(locked: &LockedOutput, manifest: &Manifest) -> BTreeSet<PackageUrl> {
    let origins = manifest
        .entries
        .values()
        .filter_map(|entry| entry.origin.as_ref());
    let used = BTreeSet::from_iter(origins.filter_map(|origin| origin.source));
    let has_module = manifest
        .entries
        .keys()
        .any(|path| is_extension_module(path) || path.ends_with(".py"));
    let sources = used
        .into_iter()
        .filter_map(|position| locked.work.sources.get(position));
    sources
        .filter(|source| {
            has_module
                || !source
                    .inventory
                    .iter()
                    .any(|(path, sha256)| is_python_code(path, sha256))
        })
        .filter_map(|source| {
            format!("pkg:pypi/{}", source.record.pypi_project()?)
                .parse()
                .ok()
        })
        .collect()
}
