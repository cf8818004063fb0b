//! `TestedOutput ► channel`: adding a job's packages, where a rebuild finds its own earlier result.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rattler_conda_types::PackageRecord;
use repack_channel::{Attested, Channel, Package};
use repack_package::{Info, InfoFile, Lock};
use repack_signing::SigningKey;

use super::audit::{Slimming, Supplied};
use super::lock::{SolvedOutput, key_of};
use super::pack::Place;
use super::test::{Tested, TestedOutput};
use crate::error::{Error, Result};
use crate::files;
use crate::task::Task;

/// What became of a package.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    Published,
    /// The channel keeps an earlier build of the same inputs, with the same contents.
    Unchanged,
    /// The channel has it, so it was not built, or this build of it was not needed.
    Skipped,
}

/// One package of a finished job.
#[derive(Debug)]
pub struct BuiltPackage {
    pub record: PackageRecord,
    /// Its file in the channel.
    pub file: PathBuf,
    pub placed: Placed,
    /// `None` unless it had a test of its own.
    pub tested: Option<Tested>,
    pub supplied: Supplied,
    /// `None` unless it is a slim build. It is empty for one that was not built.
    pub slimming: Option<Slimming>,
}

/// Adds the packages of one command's jobs to a channel, a job at a time.
pub(crate) struct Publisher<'a> {
    pub channel: &'a Path,
    pub user: &'a str,
    pub signing_key: Option<&'a SigningKey>,
    pub force: bool,
    pub skip_existing: bool,
    /// The keys of the earlier jobs' packages.
    pub done: BTreeSet<String>,
}

/// A package that is on its way into the channel.
struct Candidate {
    key: String,
    solved: Arc<SolvedOutput>,
    lock: Option<Lock>,
    file: PathBuf,
    built: BuiltPackage,
}

impl Publisher<'_> {
    /// Adds nothing if any of `outputs` conflicts with what the channel has.
    ///
    /// It indexes even if nothing is new, since a run that was killed may have left its packages unlisted.
    pub fn publish(
        &mut self,
        outputs: Vec<TestedOutput>,
        task: &Task,
    ) -> Result<Vec<BuiltPackage>> {
        let _phase = task.begin("publish", &self.channel.display().to_string());
        let mut candidates = Vec::new();
        let mut new = Vec::new();
        let mut waiting = Vec::new();
        for output in outputs {
            let (packed, tested) = output.into_parts();
            let key = key_of(&packed.record);
            let mut candidate = Candidate {
                built: BuiltPackage {
                    record: packed.record.package_record,
                    file: self.channel.join(&key),
                    placed: Placed::Skipped,
                    tested,
                    supplied: packed.verdicts.supplied,
                    slimming: packed.slimming,
                },
                key,
                solved: packed.solved,
                lock: packed.lock,
                file: packed.file,
            };
            if let Place::Waiting(digests) = packed.place {
                let may_replace = self.force && !self.done.contains(&candidate.key);
                if may_replace || !candidate.built.file.exists() {
                    let mut package = Package::built(&candidate.file, digests.wait()?)?;
                    if let Some(key) = self.signing_key {
                        package.sign(key)?;
                    }
                    new.push(package);
                    candidate.built.placed = Placed::Published;
                } else {
                    candidate.built.placed = self.keep_existing(&candidate)?;
                    warn_of_surplus(&candidate, task)?;
                }
                waiting.push(candidate.file.clone());
            }
            candidates.push(candidate);
        }
        task.check_cancelled()?;

        let channel = Channel::open(self.channel)?;
        let (outcomes, indexed) = channel.publish(&new, self.force, self.user)?;
        let sent = candidates
            .iter_mut()
            .filter(|candidate| candidate.built.placed == Placed::Published);
        for (candidate, outcome) in sent.zip(outcomes) {
            match outcome {
                Ok(_) => {}
                // Another process got there first.
                Err(repack_channel::Error::Taken(_)) => {
                    candidate.built.placed = self.keep_existing(candidate)?
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.sign_kept(&channel, &candidates)?;
        waiting.iter().try_for_each(|file| files::remove(file))?;
        let keys = candidates.iter().map(|candidate| &candidate.key);
        for warning in indexed
            .warnings()
            .chain(repack_channel::hidden_among(&channel.reader(), keys)?)
        {
            task.notice(&warning);
        }
        self.done
            .extend(candidates.iter().map(|candidate| candidate.key.clone()));
        Ok(candidates
            .into_iter()
            .map(|candidate| candidate.built)
            .collect())
    }

    /// The packages that the channel had already are the job's too.
    fn sign_kept(&self, channel: &Channel, candidates: &[Candidate]) -> Result<()> {
        let Some(signing_key) = self.signing_key else {
            return Ok(());
        };
        let kept = candidates
            .iter()
            .filter(|candidate| candidate.built.placed != Placed::Published);
        let keys = Vec::from_iter(kept.map(|candidate| candidate.key.clone()));
        let mut signed = Vec::new();
        for (key, sha256) in keys.iter().zip(channel.listed_sha256(&keys)?) {
            let sha256 = sha256.ok_or_else(|| repack_channel::Error::Absent(key.clone()))?;
            signed.extend(Attested::signed(
                &channel.reader(),
                key,
                &sha256,
                signing_key,
                false,
            )?);
        }
        if !signed.is_empty() {
            channel.attest(&signed, self.user)?;
        }
        Ok(())
    }

    /// Fails unless the channel's package can stand for this build's.
    fn keep_existing(&self, candidate: &Candidate) -> Result<Placed> {
        let name_covers_inputs = candidate.solved.plan.conventions.name_covers_inputs;
        let Some(lock) = candidate.lock.as_ref().filter(|_| !name_covers_inputs) else {
            return Ok(Placed::Skipped);
        };
        let key = candidate.key.clone();
        let existing = &candidate.built.file;
        let mut differences = Vec::new();
        // Variants may have an output in common, which each makes from inputs of its own.
        let is_shared = self.done.contains(&key);
        if !is_shared && !self.skip_existing {
            differences = input_differences(existing, &candidate.solved, lock)?;
        }
        differences.extend(
            repack_package::differences(existing, &candidate.file)
                .map_err(Error::package(existing))?,
        );
        if !differences.is_empty() {
            return Err(Error::Changed { key, differences });
        }
        Ok(if is_shared || self.skip_existing {
            Placed::Skipped
        } else {
            Placed::Unchanged
        })
    }
}

/// 0.1 stored every file beside the recipe and every variant key. Lock files name the package, so it is not replaced.
fn warn_of_surplus(candidate: &Candidate, task: &Task) -> Result<()> {
    let info = |file: &Path| repack_package::info_files(file).map_err(Error::package(file));
    let (kept, built) = (info(&candidate.built.file)?, info(&candidate.file)?);
    let surplus = kept.iter().filter(|(path, file)| {
        let is_needed = |new: &InfoFile| {
            !path.ends_with("conda_build_config.yaml") || new.bytes.len() >= file.bytes.len()
        };
        path.starts_with("recipe/") && !built.get(*path).is_some_and(is_needed)
    });
    let paths = Vec::from_iter(surplus.map(|(path, _)| format!("info/{path}")));
    if !paths.is_empty() {
        task.notice(&format!(
            "{} holds more than its recipe needs, in {}; look there for secrets, and replace it with --force",
            candidate.key,
            paths.join(", ")
        ));
    }
    Ok(())
}

fn input_differences(existing: &Path, solved: &SolvedOutput, lock: &Lock) -> Result<Vec<String>> {
    let provenance = Info::read(existing)
        .and_then(|info| info.provenance())
        .map_err(Error::package(existing))?;
    let Some(provenance) = provenance else {
        return Ok(vec!["another tool built it".into()]);
    };
    if solved.stage.is_some() && !solved.output.reads_stage() {
        return Ok(provenance
            .lock
            .without_stage()
            .differences(&lock.without_stage()));
    }
    Ok(provenance.lock.differences(lock))
}
