//! A plan with every choice made.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use rattler_digest::digest::Digest;
use rattler_digest::{Sha256, compute_bytes_digest};
use repack_digest::sha256_of_bytes;
use repack_http::MIN_DISTINCT_BYTES;
use repack_package::{InfoFiles, Lock, STAGE_LABEL};
use repack_recipe::Plan;
use repack_source::Lease;

use super::recipe_files::RecipeFiles;
use super::solved::{SolvedOutput, SolvedPlan, SolvedStep};
use super::sources::{LockedSource, Sources, WorkFolder};
use crate::error::Result;
use crate::secrets::{Secrecy, script_variables};

pub(crate) struct LockedPlan {
    pub stages: Vec<LockedStage>,
    /// In build order.
    pub outputs: Vec<Arc<LockedOutput>>,
    pub recipe_files: InfoFiles,
    _leases: Vec<Lease>,
}

pub(crate) struct LockedStage {
    pub solved: Arc<SolvedStep>,
    pub work: WorkFolder,
}

pub(crate) struct LockedOutput {
    pub solved: Arc<SolvedOutput>,
    /// With its stage's sources, and then its own.
    pub work: WorkFolder,
    /// Its choices, as the provenance stores them.
    pub lock: Lock,
}

impl LockedPlan {
    pub fn new(
        plan: &Plan,
        solved: SolvedPlan,
        sources: Sources,
        recipe_files: RecipeFiles,
        environ: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let stage = |solved: Arc<SolvedStep>| LockedStage {
            work: sources.of_stage(&solved.step).clone(),
            solved,
        };
        let stages = solved.stages.into_iter().map(stage).collect();
        let variables = variable_values(plan, environ);
        let mut outputs = Vec::new();
        for solved in solved.outputs {
            let work = sources.of_output(&solved.output).clone();
            let mut environments = BTreeMap::from(solved.own.locked_environments(""));
            if let Some(stage) = &solved.stage {
                environments.extend(stage.locked_environments(STAGE_LABEL));
            }
            let file_hashes = recipe_files
                .needed
                .iter()
                .map(|(path, file)| (path.clone(), sha256_of_bytes(&file.bytes)));
            let lock = Lock {
                inputs_sha256: inputs_sha256(
                    &solved,
                    &work.sources,
                    &variables,
                    &recipe_files.needed,
                )?,
                whole_folder_sha256: inputs_sha256(
                    &solved,
                    &work.sources,
                    &variables,
                    &recipe_files.all,
                )?,
                whole_folder: recipe_files.all.keys().cloned().collect(),
                alternative: plan.alternative.clone(),
                sources: work
                    .sources
                    .iter()
                    .map(|source| source.record.clone())
                    .collect(),
                environments,
                recipe_files: Some(file_hashes.collect()),
                variables_sha256: Some(sha256_of_bytes(
                    serde_json::to_vec(&variables).map_err(io::Error::from)?,
                )),
            };
            outputs.push(Arc::new(LockedOutput {
                solved: Arc::new(solved),
                work,
                lock,
            }));
        }
        Ok(Self {
            stages,
            outputs,
            recipe_files: recipe_files.needed,
            _leases: sources.leases,
        })
    }

    pub fn stage_of(&self, output: &SolvedOutput) -> Option<&LockedStage> {
        let solved = output.stage.as_ref()?;
        self.stages
            .iter()
            .find(|stage| Arc::ptr_eq(&stage.solved, solved))
    }
}

/// The value of each `script_env` entry, or `None` if it is unset. A secret may change under an unchanged build.
fn variable_values(plan: &Plan, environ: &BTreeMap<String, String>) -> Vec<Option<String>> {
    let mut values = Vec::new();
    for step in plan.steps() {
        let variables = script_variables(step, environ);
        for (name, _) in step
            .script_env
            .iter()
            .filter(|(name, _)| !step.secrets.contains(name))
        {
            let variable = variables.iter().find(|variable| variable.name == *name);
            let is_secret = variable.is_some_and(|variable| {
                matches!(variable.secrecy, Secrecy::Named | Secrecy::Stated)
                    && variable.value.len() >= MIN_DISTINCT_BYTES
            });
            if !is_secret {
                values.push(variable.map(|variable| variable.value.clone()));
            }
        }
    }
    values
}

/// Packages of the first release have only this digest to be compared by, so its form must not change.
fn inputs_sha256(
    solved: &SolvedOutput,
    sources: &[Arc<LockedSource>],
    variables: &[Option<String>],
    recipe_files: &InfoFiles,
) -> io::Result<String> {
    let sources: Vec<_> = sources
        .iter()
        .map(|source| {
            (
                &source.record.sha256,
                &source.record.version,
                &source.inventory,
            )
        })
        .collect();
    let start = serde_json::to_vec(&(&solved.finalized.hash_input, sources, variables))?;
    let mut digest = Sha256::new_with_prefix(start);
    for (path, file) in recipe_files {
        digest.update(path);
        digest.update(compute_bytes_digest::<Sha256>(&file.bytes));
    }
    Ok(hex::encode(digest.finalize()))
}
