//! Adding a job's packages to the output channel, where a rebuild finds its own earlier result.

use std::path::Path;

use repack_channel::{Channel, Package};
use repack_package::Info;
use serde_json::Value;

use crate::legacy::builder::Builder;
use crate::legacy::error::{Error, Result};
use crate::legacy::pack::Packed;
use crate::legacy::resolve::Resolution;

/// What became of a package.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    /// It is in the channel.
    Published,
    /// The channel keeps an earlier build with the same files.
    Unchanged,
    /// The channel keeps an earlier build of the same recipe and sources, whose files differ.
    Diverged,
    /// It was not built, because the channel has it.
    Skipped,
}

/// What decides whether two packages of one name are the same to their users.
fn essence(package: &Path) -> Option<(String, [Option<Value>; 4])> {
    let info = Info::read(package).ok()?;
    let mut files = ["paths.json", "index.json", "about.json", "run_exports.json"]
        .map(|name| info.json::<Value>(name).ok().flatten());
    files[1].as_mut()?.as_object_mut()?.remove("timestamp");
    Some((info.provenance().ok()??.lock.inputs_sha256, files))
}

impl Builder<'_> {
    pub(crate) fn publish(
        &self,
        resolution: &Resolution,
        packed: &[Packed],
    ) -> Result<Vec<Placed>> {
        let (options, reporter) = (&self.options, &self.workshop.reporter);
        reporter.phase("publish", &options.output.display().to_string());
        // Also notices an interruption.
        self.workshop.wait(async { Ok::<_, Error>(()) })?;
        let keep_theirs = |key: String, ours: &Packed| match essence(&options.output.join(&key))
            .zip(essence(&ours.file))
        {
            Some(((_, theirs), (_, ours))) if theirs == ours => Ok(Placed::Unchanged),
            Some((theirs, ours)) if theirs.0 == ours.0 => Ok(if theirs.1[0] == ours.1[0] {
                Placed::Unchanged
            } else {
                Placed::Diverged
            }),
            _ => Err(repack_channel::Error::Taken(key)),
        };
        let (mut placed, mut new, mut owners) = (
            vec![Placed::Published; packed.len()],
            Vec::new(),
            Vec::new(),
        );
        for (index, key) in resolution
            .outputs
            .iter()
            .map(|resolved| resolved.key())
            .enumerate()
        {
            if options.force || !options.output.join(&key).exists() {
                new.push(Package::disposable(&packed[index].file)?);
                owners.push(index);
            } else {
                placed[index] = keep_theirs(key, &packed[index])?;
            }
        }
        let (outcomes, indexed) = Channel::open(&options.output)?.publish(&new, options.force)?;
        for (index, outcome) in owners.into_iter().zip(outcomes) {
            match outcome {
                // Another build got there first.
                Err(repack_channel::Error::Taken(key)) => {
                    placed[index] = keep_theirs(key, &packed[index])?
                }
                outcome => outcome.map(drop)?,
            }
        }
        indexed.rejected.iter().for_each(|(key, cause)| {
            reporter.notice(&format!("{key} is left out of the index: {cause}"))
        });
        Ok(placed)
    }
}
