//! What the channels have of a project. Names only suggest it, and a package's own files prove it.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::{Version, VersionSpecifier};
use pep508_rs::PackageName;
use rattler_conda_types::{PackageRecord, RepoDataRecord};
use repack_build::{Environments, Task};
use repack_channel::WHEEL_MARK;
use repack_env::{Solve, parse_specs};
use repack_gpu::cuda;
use repack_recipe::spec_name;
use repack_wheels::{Target, conda_spec, distribution_of};

use crate::error::Result;
use crate::project::Project;

/// How conda-forge renames projects.
const AFFIXES: [(&str, &str); 7] = [
    ("", ""),
    ("python-", ""),
    ("py-", ""),
    ("py", ""),
    ("", "-python"),
    ("", "-base"),
    ("", "-core"),
];

/// Words of a project's name that only tell its builds apart, as in `opencv-python-headless`.
const FLAVOURS: [&str; 4] = ["binary", "contrib", "headless", "python"];

pub(crate) struct Upstream<'a> {
    pub environments: &'a Environments,
    pub target: Target,
    pub task: &'a Task,
}

/// A package of the channels that is the same project as a wheel.
#[derive(Debug, Clone)]
pub(crate) struct Equivalent {
    pub name: String,
    pub version: Version,
}

/// The channels' packages that a converted wheel must reckon with.
#[derive(Debug, Default)]
pub(crate) struct Neighbours {
    /// Whether one is called like the project.
    pub has_namesake: bool,
    /// Those that write some of the same files.
    pub rivals: BTreeSet<String>,
}

fn likely_names(base: &str) -> Vec<String> {
    let mut names = Vec::from(AFFIXES.map(|(before, after)| format!("{before}{base}{after}")));
    if base.contains('-') {
        names.extend(["_", "."].map(|separator| base.replace('-', separator)));
    }
    names
}

fn without_flavours(project: &str) -> String {
    let words = project.split('-').filter(|word| !FLAVOURS.contains(word));
    Vec::from_iter(words).join("-")
}

fn name_of(record: &RepoDataRecord) -> &str {
    record.package_record.name.as_normalized()
}

fn brings_cuda(package: &PackageRecord) -> bool {
    let mut needed = package.depends.iter().filter_map(|spec| spec_name(spec));
    needed.any(|name| cuda::marks().any(|mark| mark == name.as_normalized()))
}

impl Upstream<'_> {
    fn matching(&self, specs: &[String]) -> Result<Vec<RepoDataRecord>> {
        let query = async {
            self.environments
                .solver
                .matching(parse_specs(specs)?, self.target.subdir())
                .await
        };
        let mut records = self.task.wait(query)?;
        records.retain(|record| !record.package_record.build.as_str().contains(WHEEL_MARK));
        Ok(records)
    }

    /// Relative to `site-packages`.
    fn python_files(&self, record: &RepoDataRecord) -> Result<BTreeSet<String>> {
        let paths = self.task.wait(self.environments.info.files_of(record))?;
        let inside = paths
            .iter()
            .filter_map(|path| path.split_once("site-packages/"));
        Ok(inside.map(|(_, file)| file.to_owned()).collect())
    }

    /// The package that can stand for `project`, in an environment of `specs` that has the `converted` packages.
    pub fn equivalent(
        &self,
        project: &Project,
        specifiers: &[VersionSpecifier],
        specs: &[String],
        converted: &[RepoDataRecord],
    ) -> Result<Option<Equivalent>> {
        let names = likely_names(project.name().as_ref());
        let spec_of = |name: &String| conda_spec(name, specifiers, None);
        let fitting = self.matching(&Vec::from_iter(names.iter().map(spec_of)))?;
        for name in names {
            let builds: Vec<_> = fitting
                .iter()
                .filter(|record| name_of(record) == name)
                .collect();
            // A machine with a GPU would get such a build, even if this one would not.
            if builds.is_empty()
                || builds
                    .iter()
                    .any(|record| brings_cuda(&record.package_record))
            {
                continue;
            }
            let Some(records) = self.solve(&[specs, &[spec_of(&name)]].concat(), converted)? else {
                continue;
            };
            let chosen = records
                .iter()
                .find(|record| name_of(record) == name && !converted.contains(record));
            let has_cuda = records
                .iter()
                .any(|record| brings_cuda(&record.package_record));
            if let Some(chosen) = chosen.filter(|_| !has_cuda)
                && let Some(version) = version_in(&self.python_files(chosen)?, project)
                // The spec will speak of the package's version, so that must be the project's.
                && chosen.package_record.version.to_string().parse() == Ok(version.clone())
                && specifiers.iter().all(|specifier| specifier.contains(&version))
            {
                return Ok(Some(Equivalent { name, version }));
            }
        }
        Ok(None)
    }

    /// `None` if there is no solution.
    fn solve(
        &self,
        specs: &[String],
        unpublished: &[RepoDataRecord],
    ) -> Result<Option<Vec<RepoDataRecord>>> {
        let solve = async {
            let request = Solve {
                specs: &parse_specs(specs)?,
                platform: self.target.subdir(),
                unpublished,
                for_any_machine: true,
            };
            match self.environments.solver.solve(request).await {
                Err(repack_env::Error::Unsolvable { .. }) => Ok(None),
                outcome => outcome.map(Some),
            }
        };
        Ok(self.task.wait(solve)?)
    }

    /// Looks under the project's name and under those of its modules, as `onnxruntime-gpu` needs.
    pub fn neighbours(&self, project: &Project) -> Result<Neighbours> {
        let mut names = BTreeSet::from_iter(likely_names(project.name().as_ref()));
        names.extend(likely_names(&without_flavours(project.name().as_ref())));
        for module in project
            .modules
            .iter()
            .flat_map(|module| module.parse::<PackageName>())
        {
            names.extend(likely_names(module.as_ref()));
        }
        names.retain(|name| repack_recipe::check_name(name).is_ok());
        let mut records = self.matching(&Vec::from_iter(names))?;
        records.sort_by(|a, b| a.package_record.cmp(&b.package_record));
        let newest: BTreeMap<_, _> = records
            .iter()
            .map(|record| (name_of(record), record))
            .collect();

        let mut rivals = BTreeSet::new();
        for (name, record) in &newest {
            let theirs = self.python_files(record)?;
            let is_shared = |file: &str| theirs.contains(file) && !file.starts_with("tests/");
            if version_in(&theirs, project).is_some()
                || project.files_in_site_packages().any(is_shared)
            {
                rivals.insert((*name).to_owned());
            }
        }
        Ok(Neighbours {
            has_namesake: newest.contains_key(project.name().as_ref()),
            rivals,
        })
    }
}

/// The version of `project` whose metadata is among `files`.
fn version_in(files: &BTreeSet<String>, project: &Project) -> Option<Version> {
    let mut distributions = files
        .iter()
        .filter_map(|file| distribution_of(file.split('/').next()?));
    let (_, version) = distributions.find(|(name, _)| name == project.name())?;
    Some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flavour_is_looked_for_under_its_projects_names() {
        let names = likely_names(&without_flavours("opencv-contrib-python-headless"));
        assert!(names.contains(&"py-opencv".to_owned()), "{names:?}");
    }
}
