//! Installing a package, loading its libraries and running its tests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rattler_conda_types::package::{PathType, PathsJson};
use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_env::{Install, Python, Solve, Tool, Tools, parse_specs};
use repack_http::Secrets;
use repack_package::Info;
use repack_process::Runner;
use repack_recipe::{Language, Step};

use super::environment::{TestEnvironment, unmet_virtual_packages};
use super::load::{self, LoadTest};
use super::loader::{LoadCommand, Loader, blames_glibc};
use super::report::{Tested, Verdict};
use super::suites::{self, Suite};
use crate::budget::Budget;
use crate::error::{Error, Failure, Result};
use crate::findings;
use crate::phases::lock::local_record;
use crate::phases::pack::PackedOutput;
use crate::scratch::ScratchSpace;
use crate::script::Script;
use crate::services::{Environments, Services, platform_for, this_platform};
use crate::task::{Phase, Task};
use crate::variables::Variables;

/// A test script prints `skipped: REASON` and ends with automake's status to say that the rest cannot run here.
const SKIP_STATUS: i32 = 77;

pub(crate) struct TestedOutput {
    pub packed: PackedOutput,
    /// `None` if the user asked for no tests.
    pub tested: Option<Tested>,
}

#[derive(Clone, Copy)]
pub(crate) struct TestRequest<'a> {
    pub file: &'a Path,
    pub record: &'a RepoDataRecord,
    /// The packages that are in no channel, this one among them.
    pub siblings: &'a [RepoDataRecord],
    pub platform: Subdir,
    /// The folder that their files lie under.
    pub scratch: &'a Path,
    /// A new folder for this test alone.
    pub folder: &'a Path,
    /// Known only during a build.
    pub step: Option<&'a Step>,
    pub log_secrets: &'a Secrets,
}

#[derive(Clone, Copy)]
pub struct Tester<'a> {
    environments: &'a Environments,
    tools: &'a Tools,
    runner: &'a Runner,
    load_command: &'a LoadCommand,
    budget: &'a Budget,
}

impl<'a> Tester<'a> {
    pub fn new(
        services: &'a Services,
        environments: &'a Environments,
        load_command: &'a LoadCommand,
        budget: &'a Budget,
    ) -> Self {
        Self {
            environments,
            tools: &services.tools,
            runner: &services.runner,
            load_command,
            budget,
        }
    }

    /// Tests anyone's package.
    pub fn test_file(
        &self,
        package: &Path,
        scratch: &ScratchSpace,
        log_secrets: &Secrets,
        task: &Task,
    ) -> Result<Tested, Failure> {
        let index = repack_package::check(package)
            .and_then(|info| info.index())
            .map_err(Error::package(package))?;
        let platform = platform_for(index.subdir.as_deref());
        let scratch = scratch.folder(index.name.as_normalized())?;
        let file = scratch.path().join(package.file_name().unwrap_or_default());
        fs_err::os::unix::fs::symlink(std::path::absolute(package)?, &file)?;
        let record = local_record(index, &file)?;
        let request = TestRequest {
            file: &file,
            record: &record,
            siblings: std::slice::from_ref(&record),
            platform,
            scratch: scratch.path(),
            folder: &scratch.path().join("test"),
            step: None,
            log_secrets,
        };
        let outcome = self.test(request, task);
        outcome.map_err(|error| scratch.fail(error))
    }

    pub(crate) fn test(&self, request: TestRequest, task: &Task) -> Result<Tested> {
        let name = request.record.package_record.name.as_normalized();
        let phase = task.begin("test", name);
        let of_package = Error::package(request.file);
        let info = Info::read(request.file).map_err(&of_package)?;
        let listing = info.json::<PathsJson>("paths.json").map_err(&of_package)?;
        let candidates = listing.as_ref().map(load::candidates).unwrap_or_default();
        let links = listing.map(|listing| load::paths_of(&listing, PathType::SoftLink));
        repack_package::extract(request.file, false, request.folder).map_err(&of_package)?;
        let mut suites = suites::read(&request.folder.join("info"))?;

        let mut scripts = if suites.is_empty() {
            Verdict::Nothing
        } else {
            Verdict::Passed
        };
        if request.platform != this_platform() && !suites.is_empty() {
            scripts = Verdict::Skipped(format!(
                "{} programs cannot run on this {} machine",
                request.platform,
                this_platform()
            ));
            suites.clear();
        }
        if let Some(reason) = self.obstacle(request, &candidates)? {
            if scripts == Verdict::Passed {
                scripts = Verdict::Skipped(reason.clone());
            }
            return Ok(Tested {
                scripts,
                ..load::skip_all(&candidates, &reason)
            });
        }

        let prefix = request.folder.join("prefix");
        let environment = self.install(request, &suites, &prefix, task)?;
        // A library that does not load explains a failing script better than the script can.
        let python = Python::of(&environment.records, request.platform)
            .filter(|_| request.record.package_record.noarch.is_python());
        let installed = |paths: Vec<String>| match &python {
            Some(python) => paths
                .iter()
                .map(|path| python.installed_path(path))
                .collect(),
            None => paths,
        };
        let mut provenance = info.provenance().map_err(&of_package)?.unwrap_or_default();
        provenance.relocated = installed(provenance.relocated);
        let candidates = installed(candidates);
        let load_test = LoadTest {
            links: &installed(links.unwrap_or_default()),
            loader: self.loader(request.platform, task)?,
            runner: self.runner,
            prefix: &prefix,
            provenance: &provenance,
            shortfall: environment.shortfall.as_deref(),
        };
        let mut tested = task.wait(load_test.run(&candidates, self.budget.threads_per_job()))?;
        tested.findings = findings::passing(name, tested.findings)?;

        let mut variables = self.variables(request, &info, &prefix, &environment.records);
        for suite in &suites {
            variables.set("SRC_DIR", suite.folder.display());
            let outcome = self.run_suite(suite, request, &variables, task, &phase);
            if let Some(reason) = skip_reason(outcome, environment.shortfall.as_deref())? {
                scripts = Verdict::Skipped(reason);
            }
        }
        crate::files::remove(request.folder)?;
        Ok(Tested { scripts, ..tested })
    }

    fn qemu(&self) -> Option<PathBuf> {
        self.runner
            .find("qemu-aarch64")
            .or(self.runner.find("qemu-aarch64-static"))
    }

    /// Why nothing of the package can be tried on this machine, if that is so. An old glibc is worth a try.
    fn obstacle(&self, request: TestRequest, candidates: &[String]) -> Result<Option<String>> {
        match request.platform {
            platform if platform == this_platform() => {}
            Subdir::LinuxAarch64 if self.qemu().is_some() && !candidates.is_empty() => {}
            Subdir::LinuxAarch64 => {
                return Ok(Some(
                    "linux-aarch64 libraries need qemu-aarch64 on PATH".into(),
                ));
            }
            platform => {
                return Ok(Some(format!(
                    "{platform} libraries cannot be loaded on this machine"
                )));
            }
        }
        let unmet = unmet_virtual_packages(
            &request.record.package_record,
            request.platform,
            &self.environments.solver,
        )?;
        Ok(unmet
            .into_iter()
            .find(|unmet| unmet.name != "__glibc")
            .map(|unmet| unmet.reason))
    }

    fn loader(&self, platform: Subdir, task: &Task) -> Result<Loader<'a>> {
        match self.qemu().filter(|_| platform != this_platform()) {
            Some(qemu) => Ok(Loader::Aarch64 {
                qemu,
                sysroot: task.wait(self.tools.cached(Tool::AARCH64_SYSROOT))?,
            }),
            None => Ok(Loader::Native(self.load_command)),
        }
    }

    fn install(
        &self,
        request: TestRequest,
        suites: &[Suite],
        prefix: &Path,
        task: &Task,
    ) -> Result<TestEnvironment> {
        let requires = parse_specs(suites.iter().flat_map(|suite| &suite.requires))?;
        let solve = Solve {
            specs: &requires,
            platform: request.platform,
            unpublished: request.siblings,
            for_any_machine: false,
        };
        let environment =
            TestEnvironment::solve(request.record, solve, &self.environments.solver, task)?;
        let install = Install {
            prefix,
            records: &environment.records,
            platform: request.platform,
            scratch: request.scratch,
        };
        task.wait(self.environments.installer.install(install))?;
        Ok(environment)
    }

    fn variables(
        &self,
        request: TestRequest,
        info: &Info,
        prefix: &Path,
        installed: &[RepoDataRecord],
    ) -> Variables {
        let package = &request.record.package_record;
        let mut variables = Variables::new(prefix, installed, request.platform);
        variables.set_cpu_count(self.budget.threads_per_job(), self.runner.environ());
        variables.set_package(
            package.name.as_normalized(),
            &package.version.to_string(),
            package.build.as_str(),
            package.build_number,
        );
        variables.set("CONDA_BUILD_STATE", "TEST");
        if let Some(step) = request.step {
            variables.add_variant(&step.variant);
            variables.set_script_env(step, self.runner.environ());
        } else {
            let hashed: Option<BTreeMap<String, String>> =
                info.json("hash_input.json").ok().flatten();
            variables.add_variant(&hashed.unwrap_or_default());
        }
        variables
    }

    fn run_suite(
        &self,
        suite: &Suite,
        request: TestRequest,
        variables: &Variables,
        task: &Task,
        phase: &Phase,
    ) -> Result<Verdict> {
        let Some(text) = &suite.script else {
            return Ok(Verdict::Skipped(
                "one test is of a kind that repack does not run".into(),
            ));
        };
        let script = Script {
            what: format!(
                "the test of {}",
                request.record.package_record.name.as_normalized()
            ),
            text,
            language: Language::Bash,
            interpreter: None,
            file: &request.folder.join("test.sh"),
            folder: &suite.folder,
            prefixes: &[&request.folder.join("prefix")],
            variables,
            secrets: request.log_secrets,
        };
        script.run(self.runner, task, phase)?;
        Ok(Verdict::Passed)
    }
}

/// A script's failure is a skip if it says so, or if it is due to what the machine lacks.
fn skip_reason(outcome: Result<Verdict>, shortfall: Option<&str>) -> Result<Option<String>> {
    if let Err(Error::Script { status, tail, .. }) = &outcome {
        let stated = tail
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("skipped: "));
        if let Some(reason) = stated.filter(|_| status.code() == Some(SKIP_STATUS)) {
            return Ok(Some(format!("in part: {reason}")));
        } else if let Some(reason) = shortfall.filter(|_| blames_glibc(tail)) {
            return Ok(Some(reason.to_owned()));
        }
    }
    match outcome? {
        Verdict::Skipped(reason) => Ok(Some(reason)),
        Verdict::Nothing | Verdict::Passed => Ok(None),
    }
}
