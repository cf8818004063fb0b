//! Installing a package, loading its libraries and running its tests.

use std::path::{Path, PathBuf};

use rattler_conda_types::Subdir;
use repack_env::{Python, Tool, Tools};
use repack_http::Secrets;
use repack_package::Info;
use repack_process::{Code, Confinement, Runner};

use super::environment::{MissingFeature, unmet_virtual_packages};
use super::load::{self, LoadTest};
use super::loader::{LoadCommand, Loader};
use super::report::{Tested, Verdict};
use super::request::TestRequest;
use super::suite_runner::SuiteRunner;
use super::suites::{self, Suite};
use crate::budget::Budget;
use crate::error::{Error, Failure, Result};
use crate::findings;
use crate::phases::lock::local_record;
use crate::scratch::ScratchSpace;
use crate::secrets::restore_in_tests;
use crate::services::{Environments, Services, platform_for, this_platform};
use crate::task::Task;

#[derive(Clone, Copy)]
pub struct Tester<'a> {
    pub(super) environments: &'a Environments,
    tools: &'a Tools,
    pub(super) runner: &'a Runner,
    load_command: &'a LoadCommand,
    pub(super) budget: &'a Budget,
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
            written_secrets: &[],
            log_secrets,
        };
        let outcome = self.test(request, task);
        outcome.map_err(|error| scratch.fail(error, log_secrets))
    }

    pub(super) fn test(&self, request: TestRequest, task: &Task) -> Result<Tested> {
        let name = request.record.package_record.name.as_normalized();
        let phase = task.begin("test", name);
        let of_package = Error::package(request.file);
        let info = Info::read(request.file).map_err(&of_package)?;
        let listing = info.paths().map_err(&of_package)?.unwrap_or_default();
        let candidates = load::candidates(&listing);
        let programs = load::programs(&listing);
        repack_package::extract(request.file, false, request.folder).map_err(&of_package)?;
        restore_in_tests(&request.folder.join("info"), request.written_secrets)?;
        let mut suites = suites::read(request.folder)?;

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

        let mut suite_runner =
            SuiteRunner::new(request, self.environments, self.runner, self.budget, task);
        let prefix = suite_runner.prefix.clone();
        let environment = suite_runner.install(match suites.first() {
            Some(Suite::Script(first)) => &first.requires,
            _ => &[],
        })?;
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
        let loader = self.loader(request.platform, task)?;
        let confinement = Confinement {
            readable: [loader.files(), vec![prefix.clone()]].concat(),
            ..Confinement::new(request.code_or(Code::Library))
        };
        let load_test = LoadTest {
            links: &installed(load::links(&listing)),
            loader,
            python: None,
            runner: &self.runner.confined(confinement),
            prefix: &prefix,
            provenance: &provenance,
            has_tests: !suites.is_empty(),
            shortfall: environment.shortfall.as_ref(),
        };
        let mut tested = task.wait(load_test.run(&candidates, self.budget.threads_per_job()))?;
        tested
            .findings
            .extend(task.wait(load_test.trace_programs(&programs))?);
        tested.findings = findings::passing(name, tested.findings)?;

        if let Some(MissingFeature::Driver(reason)) =
            environment.shortfall.filter(|_| !suites.is_empty())
        {
            scripts = Verdict::Skipped(reason);
            suites.clear();
        }
        for suite in &suites {
            if let Verdict::Skipped(reason) = suite_runner.run(suite, &phase)? {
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

    /// Why no `candidates` for `platform` can be loaded on this machine, if that is so.
    pub(super) fn platform_obstacle(
        &self,
        platform: Subdir,
        candidates: &[String],
    ) -> Option<String> {
        match platform {
            platform if platform == this_platform() => None,
            Subdir::LinuxAarch64 if self.qemu().is_some() && !candidates.is_empty() => None,
            Subdir::LinuxAarch64 => {
                Some("linux-aarch64 libraries need qemu-aarch64 on PATH".into())
            }
            platform => Some(format!(
                "{platform} libraries cannot be loaded on this machine"
            )),
        }
    }

    /// Why nothing of the package can be tried on this machine, if that is so. An old glibc, or no driver, is worth a try.
    fn obstacle(&self, request: TestRequest, candidates: &[String]) -> Result<Option<String>> {
        if let Some(reason) = self.platform_obstacle(request.platform, candidates) {
            return Ok(Some(reason));
        }
        let unmet = unmet_virtual_packages(&request.record.package_record, request.platform)?;
        Ok(unmet
            .into_iter()
            .find(|unmet| unmet.name != "__glibc" && !unmet.is_driver())
            .map(|unmet| unmet.reason))
    }

    pub(super) fn loader(&self, platform: Subdir, task: &Task) -> Result<Loader<'a>> {
        match self.qemu().filter(|_| platform != this_platform()) {
            Some(qemu) => Ok(Loader::Aarch64 {
                qemu,
                sysroot: task.wait(self.tools.cached(Tool::AARCH64_SYSROOT))?,
            }),
            None => Ok(Loader::Native(self.load_command)),
        }
    }
}
