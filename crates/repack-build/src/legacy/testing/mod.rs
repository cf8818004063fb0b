//! Testing a package as its users get it: installed with its dependencies in a fresh prefix.

mod load;
mod suites;

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::{
    MatchSpec, Matches, PackageRecord, ParseStrictness, RepoDataRecord, Subdir,
};
use repack_audit::Finding;
use repack_env::{Install, Solve, parse_specs};
use repack_package::Info;
use repack_recipe::Step;

use crate::legacy::audit::{brief, spec_name};
use crate::legacy::error::{Error, Failure, Result};
use crate::legacy::resolve::local_record;
use crate::legacy::script::{Invocation, Variables};
use crate::legacy::workshop::{Workshop, this_platform};
use crate::legacy::{cache, findings};

pub use load::LOADED;

/// A test script prints `skipped: REASON` and ends with automake's status to say that the rest cannot run here.
const SKIP_STATUS: i32 = 77;

/// How one kind of test went. A failure is an error instead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// There was nothing to test.
    Nothing,
    /// Everything ran and passed.
    Passed,
    /// Some or all of it could not run, for this reason.
    Skipped(String),
}

/// What the tests of one package showed.
#[derive(Debug, Clone)]
pub struct Tested {
    /// The package's own tests.
    pub scripts: Verdict,
    /// The number of shared libraries that loaded.
    pub loaded: usize,
    /// The number of shared libraries.
    pub libraries: usize,
    /// The libraries that were skipped, or that load only with help.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    /// Under `scratch`.
    pub file: &'a Path,
    pub record: &'a RepoDataRecord,
    /// Packages that are in no channel, this one among them.
    pub siblings: &'a [RepoDataRecord],
    pub scratch: &'a Path,
    /// Known only during a build.
    pub step: Option<&'a Step>,
    pub platform: Subdir,
}

impl Workshop {
    /// Runs the tests of anyone's package, and loads its libraries.
    pub fn test(&self, package: &Path) -> Result<Tested, Failure> {
        let index = Info::read(package)
            .and_then(|info| info.index())
            .map_err(Error::package(package))?;
        let scratch = self.scratch(index.name.as_normalized())?;
        let platform = index
            .subdir
            .as_deref()
            .and_then(|subdir| subdir.parse().ok())
            .filter(|subdir| *subdir != Subdir::NoArch)
            .unwrap_or(this_platform());
        let file = scratch.path.join(package.file_name().unwrap_or_default());
        fs_err::os::unix::fs::symlink(std::path::absolute(package)?, &file)?;
        let record = local_record(
            PackageRecord::from_index_json(index, None, None, None)
                .map_err(|error| Error::recipe(package, error))?,
            &file,
        )?;
        let outcome = self.trial(Trial {
            file: &file,
            record: &record,
            siblings: std::slice::from_ref(&record),
            scratch: &scratch.path,
            step: None,
            platform,
        });
        scratch.conclude(outcome)
    }

    pub(crate) fn trial(&self, trial: Trial) -> Result<Tested> {
        let (package, name) = (
            &trial.record.package_record,
            trial.record.package_record.name.as_normalized(),
        );
        self.reporter.phase("test", name);
        let (root, info) = (
            trial.scratch.join("test"),
            Info::read(trial.file).map_err(Error::package(trial.file))?,
        );
        cache::remove(&root)?;
        repack_package::extract(trial.file, false, &root).map_err(Error::package(trial.file))?;
        let suites = suites::read(&root.join("info"))?;
        let harness = self.load_harness(&info, trial)?;
        let is_native = trial.platform == this_platform();
        let mut scripts = match () {
            () if suites.is_empty() => Verdict::Nothing,
            () if !is_native => Verdict::Skipped(format!(
                "{} programs cannot run on this {} machine",
                trial.platform,
                this_platform()
            )),
            () => Verdict::Passed,
        };
        if let Some(reason) = harness
            .cannot_run()
            .filter(|_| !is_native)
            .or(self.unmet(package, trial.platform, "__glibc")?.as_deref())
        {
            scripts = if suites.is_empty() || !is_native {
                scripts
            } else {
                Verdict::Skipped(reason.to_owned())
            };
            return Ok(harness.skip_all(reason, scripts));
        }

        let prefix = root.join("prefix");
        let requires: Vec<_> = suites
            .iter()
            .filter(|_| is_native)
            .flat_map(|suite| suite.requires.iter().cloned())
            .collect();
        let (records, shortfall) = self.test_environment(trial, requires)?;
        self.wait(self.environments.installer.install(Install {
            prefix: &prefix,
            records: &records,
            platform: trial.platform,
            scratch: trial.scratch,
        }))?;
        let mut variables = Variables::new(&self.access.environ, &prefix, &records, trial.platform);
        let hashed: BTreeMap<String, String> = info
            .json("hash_input.json")
            .ok()
            .flatten()
            .unwrap_or_default();
        variables
            .package(
                name,
                &package.version.to_string(),
                package.build.as_ref(),
                package.build_number,
            )
            .set("CONDA_BUILD_STATE", "TEST");
        variables.variant(trial.step.map_or(&hashed, |step| &step.variant));
        if let Some(step) = trial.step {
            variables.script_env(step, &self.access.environ);
        }
        // A library that does not load explains a failing script better than the script can.
        let mut tested = harness.run(&prefix, shortfall.as_deref())?;
        tested.findings = findings::passing(name, tested.findings)?;
        for suite in suites.iter().filter(|_| is_native) {
            let Some(text) = &suite.script else {
                scripts = Verdict::Skipped("one test is of a kind that repack does not run".into());
                continue;
            };
            variables.set("SRC_DIR", suite.folder.display());
            let invocation = Invocation {
                what: format!("the test of {name}"),
                text,
                file: &root.join("test.sh"),
                folder: &suite.folder,
                prefixes: &[&prefix],
                variables: &variables,
            };
            let outcome = self.run_script(invocation);
            match (&outcome, &shortfall) {
                (Err(Error::Script { status, tail, .. }), _)
                    if status.code() == Some(SKIP_STATUS)
                        && let Some(reason) = tail
                            .lines()
                            .rev()
                            .find_map(|line| line.strip_prefix("skipped: ")) =>
                {
                    scripts = Verdict::Skipped(format!("in part: {reason}"));
                }
                (Err(Error::Script { tail, .. }), Some(reason)) if tail.contains("GLIBC_") => {
                    scripts = Verdict::Skipped(reason.clone())
                }
                _ => outcome?,
            }
        }
        Ok(Tested { scripts, ..tested })
    }

    /// The first virtual package, other than `except`, that the package needs and this machine lacks.
    fn unmet(
        &self,
        package: &PackageRecord,
        platform: Subdir,
        except: &str,
    ) -> Result<Option<String>> {
        let offered = self.environments.solver.virtual_packages(platform, false)?;
        let is_met = |spec: &String| {
            MatchSpec::from_str(spec, ParseStrictness::Lenient)
                .is_ok_and(|spec| offered.iter().any(|offer| spec.matches(offer)))
        };
        let unmet = package
            .depends
            .iter()
            .find(|spec| spec.starts_with("__") && spec_name(spec) != except && !is_met(spec));
        let describe = |spec: &String| {
            let offer = offered
                .iter()
                .find(|offer| offer.name.as_normalized() == spec_name(spec));
            format!(
                "the package needs {spec}, and this machine has {}",
                offer.map_or("none".into(), |offer| offer.version.to_string())
            )
        };
        Ok(unmet.map(describe))
    }

    /// What to install, and why failures there prove nothing, if they do not.
    fn test_environment(
        &self,
        trial: Trial,
        mut specs: Vec<String>,
    ) -> Result<(Vec<RepoDataRecord>, Option<String>)> {
        let package = &trial.record.package_record;
        specs.push(format!(
            "{} =={} {}",
            package.name.as_normalized(),
            package.version,
            package.build
        ));
        let request = Solve {
            specs: &parse_specs(&specs)?,
            platform: trial.platform,
            unpublished: trial.siblings,
            for_any_machine: false,
        };
        let error = match self.wait(self.environments.solver.solve(request)) {
            Err(Error::Environment(error @ repack_env::Error::Unsolvable { .. })) => error,
            other => return Ok((other?, None)),
        };
        match self.wait(self.environments.solver.solve(Solve {
            for_any_machine: true,
            ..request
        })) {
            Ok(records) => {
                Ok((
                    records,
                    Some(self.unmet(package, trial.platform, "")?.unwrap_or(
                        "its dependencies need a newer glibc than this machine has".into(),
                    )),
                ))
            }
            Err(_) if trial.platform != this_platform() => {
                Ok((vec![trial.record.clone()], Some(brief(&error))))
            }
            Err(_) => Err(Error::Recipe {
                place: format!("the test of {}", package.name.as_normalized()),
                cause: error.to_string(),
            }),
        }
    }
}
