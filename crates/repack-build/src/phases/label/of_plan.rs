//! The slim builds among one plan's outputs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use repack_audit::{Finding, Gpus};
use repack_env::Solver;
use repack_http::Secrets;
use repack_recipe::{Finalized, Output, Plan};

use super::dependencies::{Channels, pinned_slim_builds};
use super::in_channel::published_file;
use super::labels::{Candidate, Labels};
use super::relabel::relabel;
use crate::error::{Error, Result};
use crate::phases::lock::{SolvedOutput, local_record};
use crate::phases::pack::{PackedOutput, PendingDigests, files_with_specs};
use crate::task::Task;

/// What is known or expected of an output's files.
#[derive(Clone, Copy)]
struct Files {
    has_any: bool,
    has_gpu_code: bool,
}

impl Files {
    /// Before a build, any files may be GPU libraries.
    fn expected_of(plan: &Plan, output: &Output) -> Self {
        let has_any = output.step.makes_files() || output.reads_stage();
        Self {
            has_any,
            has_gpu_code: has_any && !plan.target.is_windows(),
        }
    }
}

fn candidate(plan: &Plan, output: &Output, finalized: &Finalized, files: Files) -> Candidate {
    let name = &output.step.name;
    let is_needed = |other: &Output| {
        other
            .step
            .requirements
            .run
            .iter()
            .any(|needed| needed.name() == name)
    };
    let is_free_metapackage = !files.has_any && !plan.outputs.iter().any(is_needed);
    Candidate {
        name: name.clone(),
        build: finalized.build.clone(),
        depends: finalized.depends.clone(),
        other_specs: finalized
            .clone()
            .specs_mut()
            .map(|spec| spec.clone())
            .collect(),
        has_gpu_code: files.has_gpu_code,
        is_top: name == plan.main_name() || is_free_metapackage,
        slim_in_channels: BTreeSet::new(),
    }
}

/// Each output's build string, as far as it is known without a solve and without its files.
pub fn expected_slim_builds(plan: &Plan, gpus: &Gpus) -> Vec<String> {
    let unsolved = |output: &Output| {
        let depends = output.step.requirements.run.iter().map(|needed| {
            let pinned = output
                .siblings
                .get(needed.name())
                .filter(|_| needed.is_exact_sibling());
            let build = pinned.map(|position| plan.outputs[*position].unsolved_build_string());
            format!("{} * {}", needed.name(), build.as_deref().unwrap_or("*"))
        });
        let finalized = Finalized {
            build: output.unsolved_build_string(),
            depends: depends.collect(),
            ..Finalized::default()
        };
        candidate(plan, output, &finalized, Files::expected_of(plan, output))
    };
    let labels = Labels::new(plan.outputs.iter().map(unsolved).collect(), gpus);
    (0..plan.outputs.len())
        .map(|position| labels.build(position))
        .collect()
}

pub(crate) struct Labeller<'a> {
    plan: &'a Plan,
    channels: Channels<'a>,
}

impl<'a> Labeller<'a> {
    /// `None` for an ordinary build.
    pub fn new(plan: &'a Plan, gpus: &'a Gpus, solver: &'a Solver, task: &'a Task) -> Option<Self> {
        (!gpus.is_empty()).then_some(Self {
            plan,
            channels: Channels {
                gpus,
                platform: plan.target,
                solver,
                task,
            },
        })
    }

    /// `packed` are all the plan's outputs. A slim one's file of the ordinary name is removed.
    pub fn label(
        &self,
        mut packed: Vec<PackedOutput>,
        secrets: &Secrets,
    ) -> Result<Vec<PackedOutput>> {
        let Decision { labels, findings } = self.decide(packed.iter().map(|output| {
            let files = Files {
                has_any: !output.manifest.entries.is_empty(),
                has_gpu_code: output.slimming.is_some(),
            };
            (&output.locked.solved, files)
        }))?;
        for (output, findings) in packed.iter_mut().zip(findings) {
            let judged = crate::findings::judge(findings, &output.locked.solved.output.binaries);
            output.verdicts.findings.extend(judged);
        }
        for (position, output) in packed
            .iter_mut()
            .enumerate()
            .filter(|(position, _)| labels.is_slim(*position))
        {
            let finalized = labels.finalized(position, output.locked.solved.finalized.clone());
            let _phase = self.channels.task.begin(
                "label",
                &format!("{} as {}", output.locked.solved.name(), finalized.build),
            );
            let repinned = files_with_specs(&finalized, secrets)?;
            let slim = relabel(
                &output.file,
                &labels,
                position,
                repinned,
                &output.file.with_file_name(""),
            )?;
            let whole = std::mem::replace(&mut output.file, slim.file);
            output.record = local_record(slim.index, &output.file)?;
            output.digests = PendingDigests::start(output.file.clone());
            output.slimming.get_or_insert_default();
            fs_err::remove_file(whole)?;
        }
        Ok(packed)
    }

    /// As far as it is known without the outputs' files.
    pub fn expected(&self, outputs: &[SolvedOutput]) -> Result<Vec<Finalized>> {
        let Decision { labels, .. } = self.decide(
            outputs
                .iter()
                .map(|solved| (solved, Files::expected_of(self.plan, &solved.output))),
        )?;
        let finalized = outputs
            .iter()
            .map(|solved| solved.finalized.clone())
            .enumerate();
        Ok(finalized
            .map(|(position, whole)| labels.finalized(position, whole))
            .collect())
    }

    /// The files that the outputs would get, if `channel` has them all.
    pub fn published(
        &self,
        outputs: &[SolvedOutput],
        channel: &Path,
    ) -> Result<Option<Vec<PathBuf>>> {
        let (mut found, mut known) = (Vec::new(), Vec::new());
        for solved in outputs {
            let whole = channel.join(solved.key());
            let Some(file) = published_file(&whole, self.channels.gpus)? else {
                return Ok(None);
            };
            let provenance = repack_package::Info::read(&file).and_then(|info| info.provenance());
            let files = Files {
                has_any: provenance
                    .map_err(Error::package(&file))?
                    .is_none_or(|own| !own.files.is_empty()),
                has_gpu_code: file != whole,
            };
            known.push((solved, files));
            found.push(file);
        }
        let Decision { labels, .. } = self.decide(known.iter().copied())?;
        let mut positions = known.iter().enumerate();
        let is_complete =
            positions.all(|(position, (_, files))| labels.is_slim(position) == files.has_gpu_code);
        Ok(is_complete.then_some(found))
    }

    fn decide<'s>(
        &self,
        outputs: impl Iterator<Item = (&'s SolvedOutput, Files)>,
    ) -> Result<Decision<'_>> {
        let (mut candidates, mut pinned, mut findings) = (Vec::new(), Vec::new(), Vec::new());
        for (solved, files) in outputs {
            let dependencies = self.channels.slim_dependencies(solved)?;
            let mut candidate = candidate(self.plan, &solved.output, &solved.finalized, files);
            candidate.has_gpu_code |= !pinned_slim_builds(solved).is_empty();
            candidate.slim_in_channels = dependencies.names;
            candidates.push(candidate);
            pinned.extend(dependencies.pinned);
            findings.push(dependencies.findings);
        }
        candidates.extend(pinned);
        Ok(Decision {
            labels: Labels::new(candidates, self.channels.gpus),
            findings,
        })
    }
}

struct Decision<'a> {
    labels: Labels<'a>,
    /// For each output.
    findings: Vec<Vec<Finding>>,
}
