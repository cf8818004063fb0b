//! One choice of a job's plans: each is packed on its own, and then all are labelled and tested together.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use repack_audit::Finding;
use repack_gpu::Gpus;
use repack_recipe::Plan;
use repack_wheels::RetryPolicy;

use super::earlier::{Earlier, Found, WaitingFolder};
use crate::cache::Part;
use crate::dirs::{BuildDirs, PACKAGES};
use crate::error::{Error, Failure, Result};
use crate::parallel;
use crate::phases::label::Labeller;
use crate::phases::lock::{SolveRequest, SolvedPlan, solve};
use crate::phases::pack::PackedOutput;
use crate::phases::test::{JobTester, TestedJob, Tester};
use crate::pipeline::{Builder, Companion, PackedPlan, Pipeline};
use crate::preview::refuse_batch_scripts;
use crate::scratch::Scratch;
use crate::secrets::JobSecrets;
use crate::task::Task;

/// So many plans may wait for the network while the others keep every thread busy.
const FETCHING_AHEAD: usize = 2;

/// A job that has only its publishing left.
pub(crate) struct Finished {
    /// The chosen value of each key that lists alternatives.
    pub alternative: BTreeMap<String, String>,
    /// Those of the audit. None of them is an error.
    pub findings: Vec<Finding>,
    pub tested: TestedJob,
    /// The new packages lie in one of them.
    _folders: (Option<Scratch>, Option<WaitingFolder>),
}

pub(super) struct Attempt<'a> {
    plans: &'a [Plan],
    builder: Builder<'a>,
    gpus: Gpus,
    secrets: JobSecrets,
    /// Until a plan is locked, its folder has nothing that could explain a failure.
    has_begun_work: AtomicBool,
    task: &'a Task,
}

impl<'a> Attempt<'a> {
    pub fn new(plans: &'a [Plan], builder: Builder<'a>, task: &'a Task) -> Self {
        Self {
            plans,
            builder,
            gpus: builder.options.gpus_for(plans),
            secrets: JobSecrets::new(
                plans,
                builder.services.runner.environ(),
                builder.credentials,
            ),
            has_begun_work: false.into(),
            task,
        }
    }

    /// `None` unless the channel has every package. Their names can depend on the solve.
    pub fn find_in_channel(&self) -> Result<Option<Finished>> {
        let nowhere = self.builder.services.cache.folder(Part::WORK);
        let mut packed = Vec::new();
        for plan in self.plans {
            match self
                .earlier(None)
                .find(self.solve(plan, &nowhere, self.task)?)?
            {
                Found::All(outputs) => packed.extend(outputs),
                Found::NotAll(_) => return Ok(None),
            }
        }
        if let Some(labeller) = self.labeller()
            && !labeller.are_labelled(&packed)?
        {
            return Ok(None);
        }
        Ok(Some(Finished {
            alternative: self.plans[0].alternative.clone(),
            findings: Vec::new(),
            tested: self.test(packed, &nowhere)?,
            _folders: (None, None),
        }))
    }

    pub fn run(&self, retry_policy: RetryPolicy) -> Result<Finished, Failure> {
        self.plans.iter().try_for_each(refuse_batch_scripts)?;
        let waiting = WaitingFolder::open(self.plans, self.builder, self.task)?;
        let scratch = self.builder.services.scratch.folder(&self.plans[0].name)?;
        let own_packages = scratch.path().join(PACKAGES);
        let dirs = BuildDirs {
            root: scratch.path(),
            packages: waiting
                .as_ref()
                .map_or(&own_packages, |folder| &folder.path),
        };
        match self.build(dirs, waiting.is_some(), retry_policy) {
            Ok((tested, findings)) => Ok(Finished {
                alternative: self.plans[0].alternative.clone(),
                findings,
                tested,
                _folders: (Some(scratch), waiting),
            }),
            Err(error) if self.keeps_failure() => {
                Err(scratch.fail(error, &self.secrets.in_metadata))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn keeps_failure(&self) -> bool {
        self.has_begun_work.load(Ordering::Relaxed)
            && self.plans.iter().any(|plan| plan.conventions.keeps_work)
    }

    /// Leaves only the packages in the job's folder.
    fn build(
        &self,
        dirs: BuildDirs,
        resumes: bool,
        retry_policy: RetryPolicy,
    ) -> Result<(TestedJob, Vec<Finding>)> {
        let (mut packed, mut findings) = (Vec::new(), Vec::new());
        for plan in self.pack_all(dirs, resumes, retry_policy)? {
            packed.extend(plan.outputs);
            findings.extend(plan.findings);
        }
        if let Some(labeller) = self.labeller() {
            let at_once = self.builder.budget.threads_per_job();
            packed = labeller.label(packed, dirs.packages, &self.secrets.in_metadata, at_once)?;
        }
        for output in &packed {
            self.require_repeated(output)?;
            findings.extend_from_slice(&output.verdicts.findings);
        }
        let tested = self.test(packed, dirs.root)?;
        dirs.remove_all_but_packages()?;
        Ok((tested, findings))
    }

    /// Side by side, and in the order of the plans. If it `resumes`, a plan whose packages exist is not built.
    fn pack_all(
        &self,
        dirs: BuildDirs,
        resumes: bool,
        retry_policy: RetryPolicy,
    ) -> Result<Vec<PackedPlan>> {
        let Builder {
            budget, options, ..
        } = self.builder;
        // Otherwise no name is needed yet, and the solve can run beside the downloads.
        let solves_first = resumes || self.plans.len() > 1;
        let mut queue = Vec::new();
        let mut companions = Vec::new();
        for (position, plan) in self.plans.iter().enumerate() {
            let solve = || self.solve(plan, dirs.packages, &self.task.quiet());
            let solved = solves_first.then(solve).transpose()?;
            let outputs = solved.iter().flat_map(|solved| &solved.outputs);
            companions.extend(outputs.map(|output| (position, Companion::from(output))));
            queue.push((position, solved));
        }
        // The largest must not be left for last, when it would have the machine to itself.
        queue.sort_by_key(|(position, _)| Reverse(expected_bytes(&self.plans[*position])));
        // The job has a claim of its own, for its last plan and its tests.
        let claims = Mutex::new(Vec::from_iter((1..queue.len()).map(|_| budget.claim())));
        let earlier = self.earlier(Some(dirs.packages));
        let mut packed = parallel::map(
            queue,
            budget.threads() + FETCHING_AHEAD,
            |(position, solved)| {
                let others = companions.iter().filter(|(owner, _)| *owner != position);
                let others = Vec::from_iter(others.map(|(_, companion)| companion));
                let pack = |solved| self.pack(position, solved, &others, dirs, retry_policy);
                let packed = match solved {
                    Some(solved) if resumes && !options.force => match earlier.find(solved)? {
                        Found::All(outputs) => PackedPlan {
                            outputs,
                            findings: Vec::new(),
                        },
                        Found::NotAll(solved) => pack(Some(solved))?,
                    },
                    solved => pack(solved)?,
                };
                claims.lock().unwrap_or_else(PoisonError::into_inner).pop();
                Result::<_>::Ok((position, packed))
            },
        )?;
        packed.sort_by_key(|(position, _)| *position);
        Ok(packed.into_iter().map(|(_, plan)| plan).collect())
    }

    fn pack(
        &self,
        position: usize,
        solved: Option<SolvedPlan>,
        companions: &[&Companion],
        dirs: BuildDirs,
        retry_policy: RetryPolicy,
    ) -> Result<PackedPlan> {
        let plan = &self.plans[position];
        let root = match self.plans.len() {
            1 => dirs.root.to_owned(),
            _ => dirs.root.join(format!("plan-{position}")),
        };
        fs_err::create_dir_all(&root)?;
        let pipeline = Pipeline {
            builder: self.builder,
            plan,
            gpus: &self.gpus,
            dirs: BuildDirs {
                root: &root,
                ..dirs
            },
            secrets: &self.secrets,
            companions,
            task: self.task,
        };
        let locked = pipeline.lock(solved, retry_policy)?;
        self.has_begun_work.store(true, Ordering::Relaxed);
        let packed = pipeline.pack(locked)?;
        if !plan.conventions.keeps_work {
            pipeline.dirs.remove_all_but_packages()?;
        }
        Ok(packed)
    }

    fn solve(&self, plan: &Plan, packages: &Path, task: &Task) -> Result<SolvedPlan> {
        let pins = self.builder.options.pins();
        solve(
            SolveRequest {
                plan,
                pins,
                packages,
            },
            self.builder.environments,
            task,
        )
    }

    fn earlier<'e>(&'e self, waiting: Option<&'e Path>) -> Earlier<'e> {
        Earlier {
            channel: &self.builder.options.output,
            waiting,
            gpus: &self.gpus,
        }
    }

    fn labeller(&self) -> Option<Labeller<'_>> {
        Labeller::new(&self.gpus, &self.builder.environments.solver, self.task)
    }

    /// Fails unless it is the same as the `--locked` package that it repeats, if any.
    fn require_repeated(&self, output: &PackedOutput) -> Result<()> {
        let pins = self.builder.options.pins();
        let Some(recorded) = pins.package_of(&output.solved.plan, &output.solved.output) else {
            return Ok(());
        };
        let differences = repack_package::differences(&recorded.path, &output.file);
        recorded.require_none(differences.map_err(Error::package(&recorded.path))?)
    }

    fn test(&self, packed: Vec<PackedOutput>, scratch: &Path) -> Result<TestedJob> {
        let Builder {
            services,
            environments,
            budget,
            load_command,
            options,
            ..
        } = self.builder;
        let tester = JobTester {
            tester: options
                .test
                .then(|| Tester::new(services, environments, load_command, budget)),
            scratch,
            secrets: &self.secrets,
        };
        tester.test(packed, self.task)
    }
}

fn expected_bytes(plan: &Plan) -> u64 {
    let files = plan
        .outputs
        .iter()
        .flat_map(|output| &output.expected_files);
    files.map(|files| files.bytes).sum()
}
