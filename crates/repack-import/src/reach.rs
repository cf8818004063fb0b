//! The platforms and Pythons that one converted wheel can serve.

use std::collections::BTreeSet;

use pep440_rs::{Version, VersionSpecifier};
use pep508_rs::ExtraName;
use rattler_conda_types::Subdir;
use repack_gpu::cuda;
use repack_wheels::{
    Graph, PLATFORMS, PythonRelease, Pythons, Target, conda_spec, is_named_like_library,
};

use crate::project::Project;

/// No marker speaks of a later Python 3.
const LAST_MINOR: u64 = 40;

pub(crate) struct Reach {
    pub subdir: Subdir,
    /// Whether installers fit it to an environment's Python.
    pub is_version_independent: bool,
    /// On Python, glibc and CUDA.
    pub depends: Vec<String>,
    pub constraints: Vec<String>,
}

impl Reach {
    pub fn of(
        project: &Project,
        extras: &BTreeSet<ExtraName>,
        graph: &Graph,
        target: Target,
    ) -> Self {
        let fit = project.wheel.fit;
        let needs = |markers| graph.needs(project.name(), extras, &markers);
        let own = needs(target.markers());
        // Headers go into a folder that is named after the release.
        let has_headers = project
            .paths
            .iter()
            .any(|path| path.starts_with(&project.layout.headers));
        let mut reach = Self {
            subdir: target.subdir(),
            is_version_independent: false,
            depends: Vec::new(),
            constraints: Vec::new(),
        };
        let mut pythons = project.metadata.requires_python.to_vec();
        match fit.pythons {
            Pythons::Any { oldest } | Pythons::StableAbi { oldest } if !has_headers => {
                reach.is_version_independent = true;
                let is_served = |minor| {
                    let theirs = needs(target.platform.markers(PythonRelease { minor }));
                    minor >= oldest
                        && theirs
                            .iter()
                            .all(|(name, asked)| own.get(name) == Some(asked))
                };
                pythons.extend(bounds_around(target.python.minor, is_served));
            }
            _ => {
                let minor = target.python.minor;
                pythons.extend(bounds_around(minor, |other| other == minor));
                reach
                    .depends
                    .push(format!("python_abi {}.* *_cp3{minor}", target.python));
            }
        }
        reach
            .depends
            .push(conda_spec("python", &without_lower_floors(pythons), None));
        if matches!(fit.pythons, Pythons::StableAbi { .. }) {
            reach.constraints.push("python-freethreading <0a0".into());
        }

        let is_pure = !fit.is_for_one_platform
            && !project.paths.iter().any(|path| is_named_like_library(path));
        let is_same_everywhere = PLATFORMS
            .iter()
            .all(|platform| needs(platform.markers(target.python)) == own);
        if is_pure && reach.is_version_independent && is_same_everywhere {
            reach.subdir = Subdir::NoArch;
        }
        reach.depends.extend(
            fit.glibc_minor
                .map(|minor| format!("__glibc >=2.{minor},<3.0.a0")),
        );
        reach
            .depends
            .extend(cuda_major(project).map(cuda::spec_for));
        reach
    }
}

/// The run of minor releases around `minor` that are served.
fn bounds_around(minor: u64, is_served: impl Fn(u64) -> bool) -> Vec<VersionSpecifier> {
    let below = (0..minor).rev().find(|other| !is_served(*other));
    let above = (minor + 1..=LAST_MINOR.max(minor + 1)).find(|other| !is_served(*other));
    let floor = below
        .map(|below| VersionSpecifier::greater_than_equal_version(Version::new([3, below + 1])));
    let ceiling = above.map(|above| VersionSpecifier::less_than_version(Version::new([3, above])));
    floor.into_iter().chain(ceiling).collect()
}

/// Keeps only the highest `>=`, and puts it first.
fn without_lower_floors(specifiers: Vec<VersionSpecifier>) -> Vec<VersionSpecifier> {
    let is_floor = |specifier: &VersionSpecifier| {
        *specifier.operator() == pep440_rs::Operator::GreaterThanEqual
    };
    let (floors, others): (Vec<_>, Vec<_>) = specifiers.into_iter().partition(is_floor);
    let highest = floors
        .into_iter()
        .max_by(|a, b| a.version().cmp(b.version()));
    highest.into_iter().chain(others).collect()
}

/// The one that the wheel's names speak of. Without it, the audit asks the binaries.
fn cuda_major(project: &Project) -> Option<u32> {
    let majors = |texts: &mut dyn Iterator<Item = &str>| {
        let found = texts.filter_map(cuda::major_in_name);
        let majors: BTreeSet<u32> = found.collect();
        majors.first().copied().filter(|_| majors.len() == 1)
    };
    let version = project.version().to_string();
    let mut folders = project
        .files_in_site_packages()
        .filter(|path| is_named_like_library(path))
        .map(repack_audit::folder_of);
    majors(&mut [project.name().as_ref(), &version].into_iter()).or_else(|| majors(&mut folders))
}
