//! Running a package's own tests, each in the environment that it asks for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rattler_conda_types::{PackageRecord, PrefixRecord, RepoDataRecord};
use repack_env::{Install, Solve, parse_specs};
use repack_package::Info;
use repack_process::{Code, Confinement, Runner};
use repack_recipe::spec_name;

use super::environment::{MissingFeature, TestEnvironment};
use super::failure::blames_glibc;
use super::report::Verdict;
use super::request::TestRequest;
use super::suites::{self, ScriptSuite, Suite};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::files::{self, Transfer};
use crate::script::Script;
use crate::services::{Environments, this_platform};
use crate::task::{Phase, Task};
use crate::variables::Variables;

/// A test script prints `skipped: REASON` and ends with automake's status to say that the rest cannot run here.
const SKIP_STATUS: i32 = 77;

pub(super) struct SuiteRunner<'a> {
    pub prefix: PathBuf,
    request: TestRequest<'a>,
    environments: &'a Environments,
    runner: &'a Runner,
    budget: &'a Budget,
    task: &'a Task,
    /// What the prefix holds, and the requirements that gave it.
    installed: Option<(Vec<String>, TestEnvironment)>,
}

impl<'a> SuiteRunner<'a> {
    pub fn new(
        request: TestRequest<'a>,
        environments: &'a Environments,
        runner: &'a Runner,
        budget: &'a Budget,
        task: &'a Task,
    ) -> Self {
        // conda-build tests in a prefix as long as the build's, and recipes rely on that.
        let prefix = if request.folder.join("info/test").is_dir() {
            repack_package::padded_prefix(request.folder)
        } else {
            request.folder.join("prefix")
        };
        Self {
            prefix,
            request,
            environments,
            runner,
            budget,
            task,
            installed: None,
        }
    }

    /// Puts the package and `requires` into the prefix, unless they are what it holds.
    pub fn install(&mut self, requires: &[String]) -> Result<TestEnvironment> {
        if let Some((known, environment)) = &self.installed
            && known == requires
        {
            return Ok(environment.clone());
        }
        let solve = Solve {
            specs: &parse_specs(requires)?,
            platform: self.request.platform,
            unpublished: self.request.siblings,
            for_any_machine: false,
        };
        let environment = TestEnvironment::solve(
            self.request.record,
            solve,
            &self.environments.solver,
            self.task,
        )?;
        self.fill(&self.prefix, &environment.records)?;
        self.installed = Some((requires.to_vec(), environment.clone()));
        Ok(environment)
    }

    fn fill(&self, prefix: &Path, records: &[RepoDataRecord]) -> Result<()> {
        files::remove(prefix)?;
        let install = Install {
            prefix,
            records,
            platform: self.request.platform,
            scratch: self.request.scratch,
        };
        self.task.wait(self.environments.installer.install(install))
    }

    pub fn run(&mut self, suite: &Suite, phase: &Phase) -> Result<Verdict> {
        match suite {
            Suite::Script(script) => {
                self.run_script(script, &self.request.record.package_record, phase)
            }
            Suite::Downstream(spec) => self.run_downstream(spec, phase),
            Suite::Unknown => Ok(unknown_kind()),
        }
    }

    /// `owner` is the package that the script belongs to.
    fn run_script(
        &mut self,
        suite: &ScriptSuite,
        owner: &PackageRecord,
        phase: &Phase,
    ) -> Result<Verdict> {
        let environment = self.install(&suite.requires)?;
        let tools = self.install_tools(&suite.tools)?;
        let folder = self.prefix.join(&suite.folder);
        let mut variables = self.variables(owner, &environment.records)?;
        variables.set("SRC_DIR", folder.display());
        variables.set(
            "BUILD_PREFIX",
            tools.as_ref().unwrap_or(&self.prefix).display(),
        );
        variables.values.extend(suite.variables.clone());
        let mut prefixes = vec![self.prefix.as_path()];
        prefixes.extend(tools.as_deref());
        let script = Script {
            what: format!("the test of {}", owner.name.as_normalized()),
            text: &suite.text,
            written_in: None,
            language: suite.language,
            interpreter: None,
            file: &self.request.folder.join("test.sh"),
            folder: &folder,
            prefixes: &prefixes,
            variables: &variables,
            secrets: self.request.log_secrets,
            confinement: Confinement::new(self.request.code_or(Code::Script))
                .writing(self.request.folder),
        };
        verdict(
            script.run(self.runner, self.task, phase),
            environment.shortfall.as_ref(),
        )
    }

    fn install_tools(&self, tools: &[String]) -> Result<Option<PathBuf>> {
        if tools.is_empty() {
            return Ok(None);
        }
        let solve = Solve {
            specs: &parse_specs(tools)?,
            platform: this_platform(),
            unpublished: self.request.siblings,
            for_any_machine: false,
        };
        let records = self.task.wait(self.environments.solver.solve(solve))?;
        let prefix = self.request.folder.join("build_env");
        self.fill(&prefix, &records)?;
        Ok(Some(prefix))
    }

    /// Runs another package's scripts with this package installed. Its own downstream tests are not followed.
    fn run_downstream(&mut self, spec: &str, phase: &Phase) -> Result<Verdict> {
        let environment = match self.install(&[spec.to_owned()]) {
            Err(Error::Requirements { error, .. }) => {
                let cause = error.on_one_line();
                return Ok(Verdict::Skipped(format!(
                    "in part: the downstream {spec} cannot be installed: {cause}"
                )));
            }
            outcome => outcome?,
        };
        let name = spec_name(spec);
        let mut records = environment.records.iter();
        let Some(record) =
            records.find(|record| Some(&record.package_record.name) == name.as_ref())
        else {
            return Ok(Verdict::Skipped(format!(
                "in part: the downstream {spec} names no one package"
            )));
        };
        let package = &record.package_record;
        let exact = format!(
            "{} =={} {}",
            package.name.as_normalized(),
            package.version,
            package.build
        );
        let suites = suites::read(&self.copy_info(record)?)?;
        let mut overall = Verdict::Skipped(format!("in part: the downstream {spec} has no tests"));
        if !suites.is_empty() {
            overall = Verdict::Passed;
        }
        for suite in suites {
            let verdict = match suite {
                Suite::Script(mut script) => {
                    script.requires.push(exact.clone());
                    match self.run_script(&script, package, phase) {
                        // It may ask for a Python that this package is not for.
                        Err(Error::Requirements { error, .. }) => Verdict::Skipped(format!(
                            "in part: a test of the downstream {spec} cannot be installed: {}",
                            error.on_one_line()
                        )),
                        outcome => outcome?,
                    }
                }
                Suite::Downstream(_) => continue,
                Suite::Unknown => unknown_kind(),
            };
            if verdict != Verdict::Passed {
                overall = verdict;
            }
        }
        Ok(overall)
    }

    /// A folder with the `info` of an installed package. Its tests may write there.
    fn copy_info(&self, record: &RepoDataRecord) -> Result<PathBuf> {
        let folder = self.request.folder.join("downstream");
        files::remove(&folder)?;
        if let Ok(file) = record.url.to_file_path() {
            repack_package::extract(&file, false, &folder).map_err(Error::package(&file))?;
            return Ok(folder);
        }
        let package = &record.package_record;
        let name = format!(
            "conda-meta/{}-{}-{}.json",
            package.name.as_normalized(),
            package.version,
            package.build
        );
        let cached = PrefixRecord::from_path(self.prefix.join(name))?.extracted_package_dir;
        let info = cached
            .ok_or_else(|| std::io::Error::other("the installer recorded no cached copy"))?
            .join("info");
        for path in files::list(&info)? {
            files::bring(
                &info.join(&path),
                &folder.join("info"),
                &path,
                Transfer::Copy,
            )?;
        }
        Ok(folder)
    }

    fn variables(
        &self,
        package: &PackageRecord,
        installed: &[RepoDataRecord],
    ) -> Result<Variables> {
        let mut variables = Variables::new(&self.prefix, installed, self.request.platform);
        variables.set_cpu_count(self.budget.threads_per_job(), self.runner.environ());
        variables.set_package(
            package.name.as_normalized(),
            &package.version.to_string(),
            package.build.as_str(),
            package.build_number,
        );
        variables.set("CONDA_BUILD_STATE", "TEST");
        let offered = repack_env::virtual_packages(self.request.platform, false)?;
        if repack_env::has_other_gpu(&offered, self.request.siblings)? {
            variables.set("CUDA_VISIBLE_DEVICES", "");
        }
        if let Some(step) = self.request.step {
            variables.add_variant(&step.variant);
            variables.set_script_env(step, self.runner.environ());
        } else {
            let info = Info::read(self.request.file).map_err(Error::package(self.request.file))?;
            let hashed: Option<BTreeMap<String, String>> =
                info.json("hash_input.json").ok().flatten();
            variables.add_variant(&hashed.unwrap_or_default());
        }
        Ok(variables)
    }
}

fn unknown_kind() -> Verdict {
    Verdict::Skipped("one test is of a kind that repack does not run".into())
}

/// A script's failure is a skip if it says so, or if it is due to what the machine lacks.
fn verdict(outcome: Result<()>, shortfall: Option<&MissingFeature>) -> Result<Verdict> {
    if let Err(Error::Script { status, tail, .. }) = &outcome {
        let stated = tail
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("skipped: "));
        if let Some(reason) = stated.filter(|_| status.code() == Some(SKIP_STATUS)) {
            return Ok(Verdict::Skipped(format!("in part: {reason}")));
        } else if let Some(MissingFeature::Glibc(reason)) = shortfall
            && blames_glibc(tail)
        {
            return Ok(Verdict::Skipped(reason.to_owned()));
        }
    }
    outcome.map(|()| Verdict::Passed)
}
