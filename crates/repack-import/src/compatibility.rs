//! The platforms and Pythons that one converted wheel can serve.

use std::collections::BTreeSet;

use pep440_rs::{Version, VersionSpecifier};
use pep508_rs::ExtraName;
use rattler_conda_types::Subdir;
use repack_audit::name_of;
use repack_wheels::{Graph, PLATFORMS, PythonRelease, Pythons, Target, conda_spec};

use crate::project::Project;

/// No marker speaks of a later minor or patch release.
const LAST_NUMBER: u64 = 40;
/// Whatever has the stable ABI depends on it, since a free-threaded Python has no such ABI (CEP 20).
const WITH_GIL: &str = "python-gil";
/// conda-forge has `WITH_GIL` from this minor release on.
const FIRST_WITH_GIL_PACKAGE: u64 = 9;
const FIRST_FREE_THREADED: u64 = 13;

pub(crate) struct Compatibility {
    pub subdir: Subdir,
    /// Whether it serves only the target's release of Python.
    pub is_for_one_python: bool,
    /// On Python and glibc.
    pub depends: Vec<String>,
}

impl Compatibility {
    pub fn of(
        project: &Project,
        extras: &BTreeSet<ExtraName>,
        graph: &Graph,
        target: Target,
    ) -> Self {
        let fit = project.wheel.fit;
        let needs = |markers| graph.needs(project.name(), extras, &markers);
        let own = needs(target.markers());
        let has_same_needs = |minor, patch| {
            let theirs = needs(target.platform.markers(PythonRelease { minor }, patch));
            theirs
                .iter()
                .all(|(name, asked)| own.get(name) == Some(asked))
        };
        let Target {
            python: PythonRelease { minor },
            python_patch,
            ..
        } = target;
        let served = pythons_of(project);
        let is_served = |other| match served {
            _ if other == minor => true,
            Pythons::One => false,
            Pythons::StableAbi { .. }
                if minor < FIRST_WITH_GIL_PACKAGE && other >= FIRST_FREE_THREADED =>
            {
                false
            }
            Pythons::Any { oldest } | Pythons::StableAbi { oldest } => {
                other >= oldest
                    && has_same_needs(other, 0)
                    && has_same_needs(other, Target::LATEST_PATCH)
            }
        };
        let mut pythons = project.metadata.requires_python.to_vec();
        pythons.extend(bounds_around(&[3], minor, is_served));
        pythons.extend(bounds_around(&[3, minor], python_patch, |patch| {
            has_same_needs(minor, patch)
        }));

        let mut depends = vec![conda_spec("python", &without_lower_floors(pythons), None)];
        match served {
            Pythons::One => depends.push(format!("python_abi 3.{minor}.* *_cp3{minor}")),
            Pythons::StableAbi { .. } if minor >= FIRST_WITH_GIL_PACKAGE => {
                depends.push(WITH_GIL.into())
            }
            _ => {}
        }
        depends.extend(
            fit.glibc_minor
                .map(|minor| format!("__glibc >=2.{minor},<3.0.a0")),
        );

        let is_same_everywhere = PLATFORMS
            .iter()
            .all(|platform| needs(platform.markers(target.python, python_patch)) == own);
        let is_for_one_python = served == Pythons::One;
        let is_noarch = project.is_pure() && !is_for_one_python && is_same_everywhere;
        Self {
            subdir: if is_noarch {
                Subdir::NoArch
            } else {
                target.subdir()
            },
            is_for_one_python,
            depends,
        }
    }
}

/// Its tags may promise more than its files keep.
fn pythons_of(project: &Project) -> Pythons {
    let has = |mark: &str| {
        let mut libraries = project.libraries().map(name_of);
        libraries.any(|name| name.contains(mark))
    };
    // Headers go into a folder that is named after the release.
    let headers = &project.layout.headers;
    let has_headers = project.paths.iter().any(|path| path.starts_with(headers));
    match project.wheel.fit.pythons {
        _ if has_headers || has(".cpython-3") || has(".cp3") => Pythons::One,
        Pythons::Any { oldest } if has(".abi3.") => Pythons::StableAbi { oldest },
        promised => promised,
    }
}

/// The run of releases in `series` around `own` that are served.
fn bounds_around(
    series: &[u64],
    own: u64,
    is_served: impl Fn(u64) -> bool,
) -> Vec<VersionSpecifier> {
    let version = |last| Version::new([series, &[last]].concat());
    let below = (0..own).rev().find(|other| !is_served(*other));
    let above = (own + 1..=LAST_NUMBER.max(own + 1)).find(|other| !is_served(*other));
    let floor = below.map(|below| VersionSpecifier::greater_than_equal_version(version(below + 1)));
    let ceiling = above.map(|above| VersionSpecifier::less_than_version(version(above)));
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
