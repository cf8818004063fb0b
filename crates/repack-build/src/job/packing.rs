//! Taking each of a job's plans as far as its packages, side by side.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use repack_gpu::Gpus;
use repack_recipe::Plan;
use repack_wheels::RetryPolicy;

use super::earlier::{Earlier, Found};
use crate::cache::Part;
use crate::dirs::BuildDirs;
use crate::error::Result;
use crate::parallel;
use crate::phases::lock::{SolveRequest, SolvedPlan, solve};
use crate::phases::pack::PackedOutput;
use crate::pipeline::{Builder, Companion, PackedPlan, Pipeline};
use crate::secrets::JobSecrets;
use crate::task::Task;

/// So many plans may wait for the network while the others keep every thread busy.
const FETCHING_AHEAD: usize = 2;

pub(super) struct Packing<'a> {
    pub plans: &'a [Plan],
    pub builder: Builder<'a>,
    pub gpus: &'a Gpus,
    pub secrets: &'a JobSecrets,
    /// Set once a plan is locked.
    pub has_begun_work: &'a AtomicBool,
    pub task: &'a Task,
}

impl Packing<'_> {
    /// `None` unless the channel has the packages of every plan.
    pub fn find_in_channel(&self) -> Result<Option<Vec<PackedOutput>>> {
        let nowhere = self.builder.services.cache.folder(Part::WORK);
        let mut packed = Vec::new();
        for plan in self.plans {
            let solved = self.solve(plan, &nowhere, self.task)?;
            match self.earlier(None).find(solved)? {
                Found::All(outputs) => packed.extend(outputs),
                Found::NotAll(_) => return Ok(None),
            }
        }
        Ok(Some(packed))
    }

    /// In the order of the plans. If it `resumes`, a plan whose packages exist is not built.
    pub fn pack_all(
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
            gpus: self.gpus,
            dirs: BuildDirs {
                root: &root,
                ..dirs
            },
            secrets: self.secrets,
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
            gpus: self.gpus,
        }
    }
}

fn expected_bytes(plan: &Plan) -> u64 {
    let files = plan
        .outputs
        .iter()
        .flat_map(|output| &output.expected_files);
    files.map(|files| files.bytes).sum()
}
