//! Moving a stack's new packages into the channel, and listing them at once.

use repack_channel::{Channel, Package};
use repack_package::Digests;

use super::Stack;
use crate::error::Result;
use crate::files;
use crate::options::Options;
use crate::task::Task;

impl Stack {
    /// Indexes even if nothing is new, since a run that was killed may have left its packages unlisted.
    pub fn publish(&self, options: &Options, task: &Task) -> Result<()> {
        let _phase = task.begin("publish", &options.output.display().to_string());
        let waiting = || self.packages.iter().flat_map(|package| &package.waiting);
        let mut new = Vec::new();
        for package in waiting() {
            let digests = match &package.digests {
                Some(digests) => digests.clone(),
                None => Digests::of(&package.file)?,
            };
            new.push(Package::built(&package.file, digests)?);
        }
        task.check_cancelled()?;
        let (outcomes, indexed) =
            Channel::open(&options.output)?.publish(&new, options.force, &options.user)?;
        for outcome in outcomes {
            match outcome {
                // Another machine got there first, with a package of the same inputs.
                Ok(_) | Err(repack_channel::Error::Taken(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        for warning in indexed.warnings() {
            task.notice(&warning);
        }
        for package in waiting() {
            files::remove(&package.file)?;
        }
        Ok(())
    }
}
