//! Which of PyPI's projects a package holds, as its own files show.

use std::collections::BTreeSet;
use std::io;

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;
use serde::{Deserialize, Serialize};

use crate::provenance::Provenance;

/// One release of a project.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Project {
    /// Normalized.
    pub name: String,
    pub version: String,
}

impl Project {
    /// `None` unless `name` can be a project's.
    pub fn new(name: &str, version: &str) -> Option<Self> {
        Some(Self {
            name: name.parse::<PackageName>().ok()?.to_string(),
            version: version.to_owned(),
        })
    }

    /// `None` unless it follows PEP 440.
    pub fn parsed_version(&self) -> Option<Version> {
        self.version.parse().ok()
    }
}

/// The part of a stack's `pylock.toml` that names its projects.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LockFile {
    packages: Vec<LockedProject>,
}

#[derive(Deserialize)]
pub(crate) struct LockedProject {
    pub name: String,
    /// A project from a folder has none.
    pub version: Option<String>,
}

/// In the order of their names.
pub(crate) fn locked_projects(lock_file: &[u8]) -> io::Result<Vec<LockedProject>> {
    let LockFile { mut packages } = toml::from_slice(lock_file).map_err(io::Error::other)?;
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(packages)
}

/// `NAME-VERSION` of the metadata that `path` belongs to. A project's vendored copies of others lie deeper.
fn metadata_stem(path: &str) -> Option<&str> {
    let mut parts = path.split('/').skip_while(|part| *part != "site-packages");
    let entry = parts.nth(1)?;
    [".dist-info", ".egg-info", ".egg"]
        .iter()
        .find_map(|suffix| entry.strip_suffix(suffix))
}

fn installed<'a>(paths: impl Iterator<Item = &'a str>, package_version: &str) -> Vec<Project> {
    let stems = BTreeSet::from_iter(paths.filter_map(metadata_stem));
    let project = |stem: &&str| {
        let mut parts = stem.split('-');
        let (name, version) = (parts.next()?, parts.next().unwrap_or_default());
        // A build without its repository's tags calls itself 0.0.0.
        let is_real = version
            .parse::<Version>()
            .is_ok_and(|version| version.release().iter().any(|number| *number > 0));
        Project::new(
            name,
            if is_real || stems.len() > 1 {
                version
            } else {
                package_version
            },
        )
    };
    stems.iter().filter_map(project).collect()
}

/// Those that it installs, and the wheels that it has files of. A stack's are those in its `lock_file`.
pub fn projects_of<'a>(
    version: &str,
    paths: impl Iterator<Item = &'a str>,
    provenance: &Provenance,
    lock_file: Option<&str>,
) -> Vec<Project> {
    let wheels = provenance
        .used_sources()
        .filter_map(|source| Project::new(&source.pypi_project()?, &source.wheel_version()?));
    let locked = locked_projects(lock_file.unwrap_or_default().as_bytes()).unwrap_or_default();
    let locked = locked
        .iter()
        .filter_map(|project| Project::new(&project.name, project.version.as_ref()?));
    let mut projects = Vec::from_iter(wheels.chain(installed(paths, version)).chain(locked));
    projects.sort_by(|a, b| a.name.cmp(&b.name));
    projects.dedup_by(|a, b| a.name == b.name && a.parsed_version() == b.parsed_version());
    projects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_installed_metadata_names_the_projects() {
        for (paths, expected) in [
            (
                "lib/python3.9/site-packages/torch-1.13.0+cu117.dist-info/RECORD",
                "torch 1.13.0+cu117",
            ),
            ("site-packages/Py_YAML-5.1-py3.7.egg-info", "py-yaml 5.1"),
            ("Lib/site-packages/a-0.0.0.dist-info/METADATA", "a 7"),
            ("site-packages/a.egg-info/PKG-INFO", "a 7"),
            (
                "site-packages/a-1.dist-info/M site-packages/b-2.dist-info/M",
                "a 1, b 2",
            ),
            (
                "site-packages/a/_vendor/b-2.dist-info/M share/c-3.dist-info/M",
                "",
            ),
        ] {
            let projects = installed(paths.split(' '), "7");
            let shown = projects
                .iter()
                .map(|project| format!("{} {}", project.name, project.version));
            assert_eq!(Vec::from_iter(shown).join(", "), expected);
        }
    }
}
