//! One job, from its first reachable alternative to the channel.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use repack_audit::Finding;
use repack_channel::Channel;
use repack_package::{Compression, Provenance, padded_prefix};
use repack_recipe::{Finalized, Job, Plan};

use crate::legacy::audit::Supplied;
use crate::legacy::error::{Error, Failure, Result};
use crate::legacy::pack::{Materials, Packed};
use crate::legacy::publish::Placed;
use crate::legacy::resolve::{Resolution, Resolver};
use crate::legacy::run::{Site, refuse_batch_scripts};
use crate::legacy::sources::{Sources, work_folder, work_folder_of};
use crate::legacy::testing::{Tested, Trial};
use crate::legacy::workshop::Workshop;
use crate::legacy::{findings, origins, prefix};

/// How to build.
#[derive(Debug, Clone)]
pub struct Options {
    /// The channel that receives the packages.
    pub output: PathBuf,
    /// How hard to compress.
    pub compression: Compression,
    /// The packages' date, in Unix seconds.
    pub timestamp: u64,
    /// Whether the user chose that date.
    pub is_timestamp_fixed: bool,
    /// Whether to run the tests.
    pub test: bool,
    /// Whether a package replaces another of its name.
    pub force: bool,
    /// Whether to leave out a job whose packages are all in the channel.
    pub skip_existing: bool,
    /// Earlier packages, by name, whose environments are to be repeated.
    pub locked: Vec<(String, Provenance)>,
}

/// One package of a finished job.
#[derive(Debug)]
pub struct BuiltPackage {
    /// Its name.
    pub name: String,
    /// Its file in the channel.
    pub file: PathBuf,
    /// What became of it.
    pub placed: Placed,
    /// `None` if it was not tested.
    pub tested: Option<Tested>,
    /// The needed libraries that each dependency supplies.
    pub supplied: Supplied,
}

/// A finished job.
#[derive(Debug, Default)]
pub struct Built {
    /// In build order.
    pub packages: Vec<BuiltPackage>,
    /// The chosen value of each key that lists alternatives.
    pub alternative: BTreeMap<String, String>,
    /// None of them is an error.
    pub findings: Vec<Finding>,
}

/// Builds jobs, one at a time.
pub struct Builder<'a> {
    /// The means.
    pub workshop: &'a Workshop,
    /// The user's choices.
    pub options: Options,
}

fn describe(alternative: &BTreeMap<String, String>) -> String {
    alternative
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(", ")
}

impl Workshop {
    /// The final build string and dependencies of each output.
    pub fn finalize(&self, plan: &Plan) -> Result<Vec<Finalized>> {
        Ok(self
            .resolve(plan, &[])?
            .outputs
            .into_iter()
            .map(|resolved| resolved.finalized)
            .collect())
    }

    fn resolve(&self, plan: &Plan, locked: &[(String, Provenance)]) -> Result<Resolution> {
        self.wait(
            Resolver {
                environments: &self.environments,
                plan,
                staging: &self.access.cache.part("work"),
                locked,
            }
            .run(),
        )
    }
}

impl Builder<'_> {
    /// Nothing enters the channel unless every output has been built and has passed its tests.
    pub fn build(&self, job: &Job) -> Result<Built, Failure> {
        let plans: Vec<_> = [&job.preferred].into_iter().chain(&job.fallbacks).collect();
        if self.options.skip_existing
            && let Some(built) = self.existing(&plans)?
        {
            return Ok(built);
        }
        let mut tried = Vec::new();
        for (index, plan) in plans.iter().enumerate() {
            refuse_batch_scripts(plan)?;
            let (scratch, next) = (self.workshop.scratch(&plan.name)?, plans.get(index + 1));
            match self.prepare(plan, &scratch.path, next.is_some()) {
                Err(Error::Unreachable(places)) => {
                    if let (Some(next), Some(repack_source::Unreached { place, cause })) =
                        (next, places.last())
                    {
                        self.workshop.reporter.notice(&format!(
                            "{} cannot be reached, so repack takes {}\n  {place}: {cause}",
                            describe(&plan.alternative),
                            describe(&next.alternative)
                        ));
                    }
                    tried.extend(places);
                }
                prepared => {
                    let (sources, resolution) = prepared?;
                    let outcome = self.make(plan, &scratch.path, &sources, resolution);
                    return scratch.conclude(outcome);
                }
            }
        }
        Err(Error::Unreachable(tried).into())
    }

    fn existing(&self, plans: &[&Plan]) -> Result<Option<Built>> {
        for plan in plans {
            self.workshop.reporter.phase("solve", &plan.name);
            let resolution = self.workshop.resolve(plan, &self.options.locked)?;
            let files = plan
                .outputs
                .iter()
                .zip(&resolution.outputs)
                .map(|(output, resolved)| {
                    (
                        output.step.name.clone(),
                        self.options.output.join(resolved.key()),
                    )
                });
            let packages: Vec<_> = files
                .map(|(name, file)| BuiltPackage {
                    name,
                    file,
                    placed: Placed::Skipped,
                    tested: None,
                    supplied: Supplied::new(),
                })
                .collect();
            if packages.iter().all(|package| package.file.is_file()) {
                // A build that was killed may have left its package unlisted.
                Channel::open(&self.options.output)?.index()?;
                return Ok(Some(Built {
                    packages,
                    alternative: plan.alternative.clone(),
                    findings: Vec::new(),
                }));
            }
        }
        Ok(None)
    }

    /// Solves on another thread while the sources are fetched and unpacked.
    fn prepare(
        &self,
        plan: &Plan,
        scratch: &Path,
        impatient: bool,
    ) -> Result<(Sources, Resolution)> {
        let workshop = self.workshop;
        let (environments, own_plan, staging, locked) = (
            workshop.environments.clone(),
            plan.clone(),
            scratch.join("out"),
            self.options.locked.clone(),
        );
        let mut solving = tokio::task::JoinSet::new();
        solving.spawn_on(
            async move {
                Resolver {
                    environments: &environments,
                    plan: &own_plan,
                    staging: &staging,
                    locked: &locked,
                }
                .run()
                .await
            },
            &workshop.runtime,
        );
        let sources = async {
            let sources = workshop.gather(plan, scratch, impatient).await?;
            workshop.reporter.phase("solve", &plan.name);
            Ok(sources)
        };
        let resolution = async {
            solving
                .join_next()
                .await
                .ok_or(Error::Interrupted)?
                .map_err(std::io::Error::from)?
        };
        workshop.wait(async { tokio::try_join!(biased; sources, resolution) })
    }

    fn make(
        &self,
        plan: &Plan,
        scratch: &Path,
        sources: &Sources,
        mut resolution: Resolution,
    ) -> Result<Built> {
        let site = Site {
            workshop: self.workshop,
            plan,
            scratch,
            prefix: padded_prefix(scratch),
        };
        let recipe = site.recipe_files()?;
        let stages = plan.stages.iter().zip(&resolution.stages).enumerate();
        let staged = stages
            .map(|(index, (step, solved))| {
                site.stage(index, step, solved, &work_folder(scratch, index))
            })
            .collect::<Result<Vec<_>>>()?;
        let mut packed = Vec::new();
        for (index, output) in plan.outputs.iter().enumerate() {
            let materials = Materials {
                index,
                staged: output.stage.map(|stage| &staged[stage]),
                sources: &sources.of(plan, index),
                recipe: &recipe,
            };
            packed.push(site.make(materials, &mut resolution, &self.options)?);
        }
        let mut built = Built {
            alternative: plan.alternative.clone(),
            findings: unclaimed(plan, scratch, sources, &packed),
            packages: Vec::new(),
        };
        let mut tests = Vec::new();
        for ((output, resolved), packed) in
            plan.outputs.iter().zip(&resolution.outputs).zip(&packed)
        {
            let trial = Trial {
                file: &packed.file,
                record: &resolved.record,
                siblings: &resolution.fresh(output),
                scratch,
                step: Some(&output.step),
                platform: plan.target,
            };
            let tested = self
                .options
                .test
                .then(|| self.workshop.trial(trial))
                .transpose()?;
            built.findings.extend(
                packed
                    .findings
                    .iter()
                    .chain(tested.iter().flat_map(|tested| &tested.findings))
                    .cloned(),
            );
            tests.push(tested);
        }
        let placed = self.publish(&resolution, &packed)?;
        for (index, (tested, Packed { supplied, .. })) in tests.into_iter().zip(packed).enumerate()
        {
            let (name, file) = (
                plan.outputs[index].step.name.clone(),
                self.options.output.join(resolution.outputs[index].key()),
            );
            built.packages.push(BuiltPackage {
                name,
                file,
                placed: placed[index],
                tested,
                supplied,
            });
        }
        built.findings.sort();
        built.findings.dedup();
        Ok(built)
    }
}

fn unclaimed(plan: &Plan, scratch: &Path, sources: &Sources, packed: &[Packed]) -> Vec<Finding> {
    let taken: BTreeSet<_> = packed
        .iter()
        .flat_map(|packed| &packed.files)
        .flat_map(|file| [prefix::name_of(&file.path), &file.sha256])
        .collect();
    let mut found = BTreeSet::new();
    for index in 0..plan.outputs.len() {
        found.extend(sources.of(plan, index).iter().flat_map(|source| {
            origins::unclaimed(source, &work_folder_of(scratch, plan, index), &taken)
        }));
    }
    // It belongs to no output, so any output may allow it.
    plan.outputs
        .iter()
        .fold(Vec::from_iter(found), |found, output| {
            findings::judge(found, &output.binaries)
        })
}
