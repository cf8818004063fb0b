//! One plan's way from its sources to its packages: what runs side by side, and what each phase is handed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rattler_conda_types::RepoDataRecord;
use repack_audit::Finding;
use repack_gpu::Gpus;
use repack_http::Secrets;
use repack_package::Scanner;
use repack_recipe::Plan;
use repack_wheels::RetryPolicy;

use crate::budget::Budget;
use crate::cache::Part;
use crate::dirs::BuildDirs;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::options::Options;
use crate::package_files::PackageFiles;
use crate::parallel;
use crate::phases::audit::{
    Auditor, Relocator, Sibling, Slimmer, audit, shared_files, unclaimed_libraries,
};
use crate::phases::lock::{
    LockedPlan, Pins, RecipeFiles, Recorded, SolveRequest, SolvedOutput, SolvedPlan, SourceRequest,
    place_sources, solve,
};
use crate::phases::pack::{PackedOutput, Packer, pack};
use crate::phases::stage::{Prefix, Prepared, StagedOutput, needs_host, run_stage, stage};
use crate::phases::test::LoadCommand;
use crate::secrets::JobSecrets;
use crate::services::{Environments, Services};
use crate::slim_builds::refuse_long_build_strings;
use crate::task::Task;

/// What all jobs of one command share.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub services: &'a Services,
    pub environments: &'a Environments,
    pub budget: &'a Budget,
    pub load_command: &'a LoadCommand,
    /// Those that the user gave repack itself, as in a channel's URL.
    pub credentials: &'a Secrets,
    pub options: &'a Options,
}

pub(crate) struct Pipeline<'a> {
    pub builder: Builder<'a>,
    pub plan: &'a Plan,
    pub gpus: &'a Gpus,
    pub dirs: BuildDirs<'a>,
    pub secrets: &'a JobSecrets,
    pub companions: &'a [&'a Companion],
    pub task: &'a Task,
}

/// Another plan's package that will be published with this plan's, and may not exist yet.
pub(crate) struct Companion {
    pub record: RepoDataRecord,
    /// `None` if they are not known beforehand.
    pub paths: Option<Arc<[String]>>,
}

impl From<&SolvedOutput> for Companion {
    fn from(solved: &SolvedOutput) -> Self {
        let files = solved.output.expected_files.as_ref();
        Self {
            record: solved.record.clone(),
            paths: files.map(|files| files.paths.clone()),
        }
    }
}

pub(crate) struct Locked {
    plan: LockedPlan,
    /// The first step's environments, if it has a script.
    first_prepared: Option<Prepared>,
}

pub(crate) struct PackedPlan {
    /// In build order.
    pub outputs: Vec<PackedOutput>,
    /// Those that no single output can show. None of them is an error.
    pub findings: Vec<Finding>,
}

impl Pipeline<'_> {
    /// Fetches and unpacks on one thread, while another solves and installs. A plan that is `solved` already is not solved again.
    pub fn lock(&self, solved: Option<SolvedPlan>, retry_policy: RetryPolicy) -> Result<Locked> {
        let Builder {
            services,
            budget,
            options,
            ..
        } = self.builder;
        refuse_long_build_strings(self.plan, self.gpus)?;
        let mut own_folders: Vec<&Path> = vec![&services.cache.root, &options.output];
        own_folders.extend(services.private_file.as_deref());
        let request = SourceRequest {
            plan: self.plan,
            pins: self.pins(),
            dirs: self.dirs,
            retry_policy,
            unpacked_cache: &services.cache.folder(Part::UNPACKED),
            own_folders: &own_folders,
        };
        let fetching = self.task.part();
        let solving = self.task.part();
        let (sources, solved) = std::thread::scope(|scope| {
            let solver = scope.spawn(|| {
                let solved = self.solve_and_install(solved, &solving);
                // With another alternative to come, it matters whether these sources can be reached at all.
                if solved.is_err() && retry_policy == RetryPolicy::Retry {
                    fetching.cancel();
                }
                solved
            });
            let sources = place_sources(request, &services.downloads, budget, &fetching);
            if sources.is_err() {
                solving.cancel();
            }
            (sources, parallel::joined(solver.join()))
        });
        let (sources, (solved, first_prepared)) = match (sources, solved) {
            (Err(Error::Cancelled), Err(cause)) => return Err(cause),
            (sources, solved) => (sources?, solved?),
        };
        let recipe_files = RecipeFiles::read(self.plan, &own_folders, self.secrets)?;
        let plan = LockedPlan::new(
            self.plan,
            solved,
            sources,
            recipe_files,
            services.runner.environ(),
        )?;
        for output in &plan.outputs {
            if let Some(recorded) = self.recorded(&output.solved) {
                recorded.require_compression(options.compression)?;
                recorded.require_none(recorded.provenance.lock.differences(&output.lock))?;
            }
        }
        Ok(Locked {
            plan,
            first_prepared,
        })
    }

    fn solve_and_install(
        &self,
        solved: Option<SolvedPlan>,
        task: &Task,
    ) -> Result<(SolvedPlan, Option<Prepared>)> {
        let request = SolveRequest {
            plan: self.plan,
            pins: self.pins(),
            packages: self.dirs.packages,
        };
        let solved = solved.map_or_else(|| solve(request, self.builder.environments, task), Ok)?;
        let first = solved
            .first_step()
            .filter(|first| first.step.script.is_some());
        let prepared = first
            .map(|first| self.prefix(task).prepare(first, true))
            .transpose()?;
        Ok((solved, prepared))
    }

    pub fn pack(&self, locked: Locked) -> Result<PackedPlan> {
        let packed = self.stage_audit_and_pack(&locked.plan, locked.first_prepared)?;
        Ok(PackedPlan {
            findings: audit_together(&locked.plan, &packed),
            outputs: packed.into_iter().map(|(output, _)| output).collect(),
        })
    }

    /// Outputs are staged in turn, and wait to be packed together until a later step depends on that.
    fn stage_audit_and_pack(
        &self,
        locked: &LockedPlan,
        mut first_prepared: Option<Prepared>,
    ) -> Result<Vec<(PackedOutput, Manifest)>> {
        let prefix = self.prefix(self.task);
        let mut prepare = |solved, with_host| {
            first_prepared
                .take()
                .map_or_else(|| prefix.prepare(solved, with_host), Ok)
        };
        let mut stage_files = BTreeMap::new();
        let mut scanner = Scanner::new(&self.dirs.prefix());
        for secret in &self.secrets.in_files {
            scanner.look_for_secret(&secret.name, &secret.value);
        }
        let mut package_files =
            PackageFiles::new(&self.builder.environments.info, Some(self.dirs.packages));
        for Companion { record, paths } in self.companions {
            if let Some(paths) = paths {
                package_files.add_staged(record, paths.clone());
            }
        }
        let mut waiting = Vec::new();
        let mut packed = Vec::new();
        for output in &locked.outputs {
            let solved = &output.solved;
            let with_host = needs_host(solved, &prefix, &package_files)?;
            let due_stage = locked
                .stage_of(solved)
                .filter(|stage| !stage_files.contains_key(&stage.solved.step.name));
            let needs_packages = due_stage.is_some()
                || waiting
                    .iter()
                    .any(|earlier| must_be_packed_before(earlier, solved, with_host));
            if needs_packages {
                packed.extend(self.audit_and_pack(
                    std::mem::take(&mut waiting),
                    locked,
                    &scanner,
                    &package_files,
                )?);
            }
            if let Some(stage) = due_stage {
                let step = &stage.solved.step;
                let prepared = prepare(&stage.solved, step.script.is_some())?;
                stage_files.insert(&step.name, run_stage(stage, prepared, &prefix)?);
            }
            let from_stage = solved
                .stage
                .as_ref()
                .map(|stage| &stage_files[&stage.step.name]);
            let staged = stage(
                output,
                from_stage,
                prepare(&solved.own, with_host)?,
                &prefix,
                &scanner,
            )?;
            package_files.add_staged(
                &solved.record,
                staged.manifest.entries.keys().cloned().collect(),
            );
            waiting.push(staged);
        }
        packed.extend(self.audit_and_pack(waiting, locked, &scanner, &package_files)?);
        packed.sort_by_key(|(packed, _)| {
            locked
                .outputs
                .iter()
                .position(|output| Arc::ptr_eq(&output.solved, &packed.solved))
        });
        Ok(packed)
    }

    /// Every audit comes first, so that a fault shows before anything is compressed.
    fn audit_and_pack(
        &self,
        staged: Vec<StagedOutput>,
        locked: &LockedPlan,
        scanner: &Scanner,
        package_files: &PackageFiles,
    ) -> Result<Vec<(PackedOutput, Manifest)>> {
        let Builder {
            services,
            environments,
            budget,
            options,
            ..
        } = self.builder;
        let companions: Vec<_> = self
            .companions
            .iter()
            .map(|companion| companion.record.clone())
            .collect();
        let auditor = Auditor {
            companions: &companions,
            target: self.plan.target,
            conventions: self.plan.conventions,
            channel: &options.output,
            secrets: &self.secrets.in_files,
            relocator: Relocator {
                build_prefix: &self.dirs.prefix(),
                scanner,
                tools: &services.tools,
                runner: &services.runner,
                budget,
            },
            slimmer: Slimmer {
                gpus: self.gpus,
                scanner,
                budget,
            },
            solver: &environments.solver,
            package_files,
        };
        let mut audited = parallel::map(staged, budget.threads(), |staged| {
            audit(staged, &auditor, self.task)
        })?;

        // The largest starts first and gets the most threads, so that all end at about the same time.
        audited.sort_by_cached_key(|output| std::cmp::Reverse(output.manifest.size()));
        let total_size: u64 = audited.iter().map(|output| output.manifest.size()).sum();
        parallel::map(audited, budget.threads(), |audited| {
            let recorded = self
                .pins()
                .model_for(self.plan, &audited.locked.solved.output);
            let packer = Packer {
                plan: self.plan,
                recipe_files: &locked.recipe_files,
                dirs: self.dirs,
                scanner,
                secrets: self.secrets,
                channels: &environments.solver.channel_urls(),
                compression: options.compression_for(recorded),
                sandbox: services.runner.sandbox().level(),
                gpus: self.gpus,
                dates: options.dates_for(recorded),
                payload_cache: &services.cache.folder(Part::PAYLOADS),
                budget,
                wanted_threads: (budget.threads() as u64 * audited.manifest.size())
                    .div_ceil(total_size.max(1)) as usize,
            };
            pack(audited, &packer, self.task)
        })
    }

    fn prefix<'t>(&'t self, task: &'t Task) -> Prefix<'t> {
        let first_output = self.plan.outputs.first();
        let recorded = first_output.and_then(|output| self.pins().model_for(self.plan, output));
        Prefix {
            date: self.builder.options.dates_for(recorded).package,
            plan: self.plan,
            dirs: self.dirs,
            installer: &self.builder.environments.installer,
            runner: &self.builder.services.runner,
            budget: self.builder.budget,
            log_secrets: &self.secrets.in_logs,
            task,
        }
    }

    fn pins(&self) -> Pins<'_> {
        self.builder.options.pins()
    }

    fn recorded(&self, solved: &SolvedOutput) -> Option<&Recorded> {
        self.pins().package_of(self.plan, &solved.output)
    }
}

fn audit_together(plan: &LockedPlan, packed: &[(PackedOutput, Manifest)]) -> Vec<Finding> {
    let siblings: Vec<_> = packed
        .iter()
        .map(|(output, manifest)| Sibling {
            record: &output.record.package_record,
            manifest,
            settings: &output.solved.output.binaries,
        })
        .collect();
    let mut findings = shared_files(&siblings);
    findings.extend(unclaimed_libraries(
        plan,
        packed.iter().map(|(_, manifest)| manifest),
    ));
    findings
}

/// Whether the step of `next` installs the earlier output, or has a script that could change its files.
fn must_be_packed_before(earlier: &StagedOutput, next: &SolvedOutput, with_host: bool) -> bool {
    let url = &earlier.locked.solved.record.url;
    let is_installed = with_host
        && next
            .own
            .build
            .iter()
            .chain(&next.own.host)
            .any(|record| record.url == *url);
    is_installed || (next.output.step.script.is_some() && earlier.shares_files())
}
