//! Solving a test's environment, on a machine that may be too old for it.

use rattler_conda_types::{MatchSpec, Matches, PackageRecord, RepoDataRecord, Subdir};
use repack_env::{Fallback, Solve, Solver, parse_specs};

use crate::error::{Error, Result};
use crate::phases::audit::names_in;
use crate::services::this_platform;
use crate::task::Task;

#[derive(Clone)]
pub(super) struct TestEnvironment {
    pub records: Vec<RepoDataRecord>,
    /// Why a failure here may say nothing about the package.
    pub shortfall: Option<MissingFeature>,
}

/// What this machine lacks, each with the reason to give for a skip.
#[derive(Clone)]
pub(super) enum MissingFeature {
    /// It has another glibc than the package or its dependencies need.
    Glibc(String),
    /// The package needs a GPU's driver.
    Driver(String),
    /// The channels have no dependencies for the package's platform, which is not this one.
    Dependencies(String),
}

/// A virtual package that a package needs and this machine lacks.
pub(super) struct Unmet {
    pub name: String,
    pub reason: String,
}

impl Unmet {
    pub fn is_driver(&self) -> bool {
        repack_gpu::cuda::needs_driver(&self.name)
    }
}

pub(super) fn unmet_virtual_packages(
    package: &PackageRecord,
    platform: Subdir,
) -> Result<Vec<Unmet>> {
    let offered = repack_env::virtual_packages(platform, false)?;
    let mut unmet = Vec::new();
    for (text, spec) in package.depends.iter().zip(parse_specs(&package.depends)?) {
        let Some(name) = spec
            .name
            .as_exact()
            .filter(|name| name.as_normalized().starts_with("__"))
        else {
            continue;
        };
        if !offered.iter().any(|offer| spec.matches(offer)) {
            let offer = offered.iter().find(|offer| offer.name == *name);
            let version = offer.map_or("none".into(), |offer| offer.version.to_string());
            unmet.push(Unmet {
                name: name.as_normalized().to_owned(),
                reason: format!("the package needs {text}, and this machine has {version}"),
            });
        }
    }
    Ok(unmet)
}

impl TestEnvironment {
    /// `request` holds what the tests need beside the package of `record`.
    pub fn solve(
        record: &RepoDataRecord,
        request: Solve,
        solver: &Solver,
        task: &Task,
    ) -> Result<Self> {
        let package = &record.package_record;
        let name = package.name.as_normalized();
        let itself = format!("{name} =={} {}", package.version, package.build);
        let mut wanted = vec![itself];
        // Installers need one to place such a package's files, whatever it declares.
        let needed = names_in(&package.depends);
        let mut siblings = request
            .unpublished
            .iter()
            .map(|record| &record.package_record);
        if package.noarch.is_python()
            || siblings.any(|sibling| {
                sibling.noarch.is_python() && needed.contains(sibling.name.as_normalized())
            })
        {
            wanted.push("python".into());
        }
        let specs: Vec<MatchSpec> = [request.specs, &parse_specs(&wanted)?].concat();
        let request = Solve {
            specs: &specs,
            ..request
        };
        let unmet = unmet_virtual_packages(package, request.platform)?;
        let (fallback, shortfall) = match unmet.iter().find(|unmet| unmet.is_driver()) {
            Some(driver) => (
                Fallback::IdealMachine,
                MissingFeature::Driver(driver.reason.clone()),
            ),
            None => {
                let of_others = "its dependencies need another glibc than this machine has";
                let reason = unmet.first().map_or(of_others, |unmet| &unmet.reason);
                (Fallback::AnyGlibc, MissingFeature::Glibc(reason.to_owned()))
            }
        };
        match task.wait(solver.solve_with_fallback(request, fallback)) {
            Ok(solution) => Ok(Self {
                records: solution.records,
                shortfall: solution.is_fallback.then_some(shortfall),
            }),
            Err(Error::Environment(error @ repack_env::Error::Unsolvable { .. })) => {
                if request.platform == this_platform() {
                    let place = format!("the test of {name}");
                    return Err(Error::Requirements { place, error });
                }
                // Another platform's libraries may well load without dependencies that are not to be had.
                Ok(Self {
                    records: vec![record.clone()],
                    shortfall: Some(MissingFeature::Dependencies(error.on_one_line())),
                })
            }
            Err(error) => Err(error),
        }
    }
}
