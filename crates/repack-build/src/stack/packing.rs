//! Making the packages that neither the channel nor an interrupted run has, side by side.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use repack_digest::sha256_of_bytes;
use repack_package::Info;
use repack_wheels::RetryPolicy;

use super::labelling::label;
use super::{Member, Stack, StackPackage, Waiting};
use crate::cache::{LOCK, Part};
use crate::dirs::BuildDirs;
use crate::error::{Error, Result};
use crate::parallel;
use crate::phases::label::{published_file, slim_file};
use crate::phases::lock::{Pins, SolveRequest, key_of, local_record, solve};
use crate::phases::pack::PackedOutput;
use crate::pipeline::{Builder, Companion, Pipeline};
use crate::secrets::PlanSecrets;
use crate::task::Task;

/// So many members may wait for the network while the others keep every thread busy.
const FETCHING_AHEAD: usize = 2;

struct Packer<'a> {
    builder: Builder<'a>,
    /// Where the new packages wait.
    folder: &'a Path,
    companions: &'a [Companion],
    unfinished: AtomicUsize,
    task: &'a Task,
}

impl Stack {
    pub fn pack(members: &[Member], builder: Builder, task: &Task) -> Result<Self> {
        let folder = waiting_folder(members, builder)?;
        fs_err::create_dir_all(&folder)?;
        let lock = fs_err::File::create(folder.join(LOCK))?;
        if lock.file().try_lock().is_err() {
            task.notice("waiting for another import into this channel");
            lock.file().lock()?;
        }

        let mut companions = Vec::new();
        for member in members {
            let request = SolveRequest {
                plan: &member.plan,
                pins: Pins::default(),
                packages: &folder,
            };
            let solved = solve(request, builder.environments, &task.quiet())?;
            companions.extend(solved.outputs.into_iter().map(|output| Companion {
                record: output.record,
                paths: member.paths.clone(),
            }));
        }
        let packer = Packer {
            builder,
            folder: &folder,
            companions: &companions,
            unfinished: members.len().into(),
            task,
        };
        // The largest must not be left for last, when it would have the machine to itself.
        let mut queue: Vec<_> = members.iter().enumerate().collect();
        queue.sort_by_key(|(_, member)| Reverse(member.size));
        let width = builder.budget.threads() + FETCHING_AHEAD;
        let mut packages = parallel::map(queue, width, |(position, member)| {
            let package = packer.package(member, position);
            packer.unfinished.fetch_sub(1, Ordering::Relaxed);
            packer.share_threads();
            package.map(|package| (position, package))
        })?;
        packages.sort_by_key(|(position, _)| *position);
        let mut packages: Vec<_> = packages.into_iter().map(|(_, package)| package).collect();
        if !builder.options.gpus.is_empty() {
            packages = label(members, packages, &folder, builder)?;
        }
        Ok(Self {
            packages,
            _lock: lock,
        })
    }
}

/// Its name holds whatever changes a package's bytes and not its file name, and what its audit let pass.
fn waiting_folder(members: &[Member], builder: Builder) -> Result<PathBuf> {
    let outputs = members.iter().flat_map(|member| &member.plan.outputs);
    let allowances = outputs.flat_map(|output| &output.binaries.allowances);
    let allowed = BTreeSet::from_iter(allowances.map(|allowance| allowance.lint.as_str()));
    let options = builder.options;
    let settings = format!(
        "{} {} {:?} {:?} {} {}",
        Vec::from_iter(allowed).join(","),
        std::path::absolute(&options.output)?.display(),
        options.compression,
        options.source_date_epoch,
        options.gpus,
        env!("CARGO_PKG_VERSION"),
    );
    let imports = builder.services.cache.folder(Part::IMPORTS);
    Ok(imports.join(&sha256_of_bytes(settings)[..16]))
}

impl Packer<'_> {
    fn share_threads(&self) {
        let budget = self.builder.budget;
        budget.set_running_jobs(self.unfinished.load(Ordering::Relaxed));
    }

    fn package(&self, member: &Member, position: usize) -> Result<StackPackage> {
        let options = self.builder.options;
        let key = key_of(&self.companions[position].record);
        let whole = options.output.join(&key);
        let mut waiting = Waiting {
            file: self.folder.join(&key),
            digests: None,
        };
        let mut published = None;
        if !options.force {
            published = published_file(&whole, &options.gpus)?;
            let slim = slim_file(&waiting.file, &options.gpus).filter(|slim| slim.is_file());
            waiting.file = slim.unwrap_or(waiting.file);
        }
        let mut findings = Vec::new();
        let mut slimming = None;
        if options.force || !(published.is_some() || waiting.file.is_file()) {
            self.share_threads();
            let scratch = self.builder.services.scratch.folder(&member.plan.name)?;
            for packed in self.build(member, position, scratch.path())? {
                // A slim package will be written again.
                if packed.slimming.is_none() {
                    waiting.digests = Some(packed.digests.wait()?);
                }
                fs_err::create_dir_all(waiting.file.with_file_name(""))?;
                fs_err::rename(&packed.file, &waiting.file)?;
                findings = packed.verdicts.findings;
                slimming = packed.slimming;
            }
        }
        let current = published.as_ref().unwrap_or(&waiting.file);
        let index = Info::read(current)
            .and_then(|info| info.index())
            .map_err(Error::package(current))?;
        Ok(StackPackage {
            record: local_record(index, current)?,
            file: whole.with_file_name(current.file_name().unwrap_or_default()),
            waiting: published.is_none().then_some(waiting),
            findings,
            slimming,
        })
    }

    fn build(&self, member: &Member, position: usize, root: &Path) -> Result<Vec<PackedOutput>> {
        let Builder {
            services,
            credentials,
            ..
        } = self.builder;
        let mut companions: Vec<_> = self.companions.iter().collect();
        companions.remove(position);
        let pipeline = Pipeline {
            builder: self.builder,
            plan: &member.plan,
            gpus: &self.builder.options.gpus,
            dirs: BuildDirs { root },
            secrets: &PlanSecrets::new(&member.plan, services.runner.environ(), credentials),
            companions: &companions,
            task: self.task,
        };
        pipeline.pack(pipeline.lock(RetryPolicy::Retry)?)
    }
}
