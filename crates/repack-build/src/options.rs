//! The user's choices for a build.

use std::path::PathBuf;
use std::sync::Arc;

use repack_gpu::Gpus;
use repack_package::Compression;
use repack_recipe::Plan;
use repack_signing::SigningKey;

use crate::phases::lock::{Pins, Recorded};
use crate::phases::pack::Dates;

#[derive(Debug)]
pub struct Options {
    /// The channel that receives the packages.
    pub output: PathBuf,
    /// Who the channel is to record as their publisher.
    pub user: String,
    /// Signs each of a job's packages.
    pub signing_key: Option<Arc<SigningKey>>,
    /// By default a `--locked` package's, or else the default level.
    pub compression: Option<Compression>,
    /// The GPUs whose code is kept. With none, all is.
    pub gpus: Gpus,
    /// In Unix seconds, as is `source_date_epoch`.
    pub now: u64,
    pub source_date_epoch: Option<u64>,
    pub test: bool,
    /// Whether a package replaces another of its name.
    pub force: bool,
    /// Whether to leave out a job whose packages are all in the channel.
    pub skip_existing: bool,
    /// Whether the jobs that do not need a failed one still run.
    pub keep_going: bool,
    /// Earlier packages that are to be built again.
    pub locked: Vec<Recorded>,
}

impl Options {
    pub(crate) fn pins(&self) -> Pins<'_> {
        Pins {
            recorded: &self.locked,
        }
    }

    /// Those that the user named, or else those of the `--locked` package that one of `plans` builds.
    pub(crate) fn gpus_for(&self, plans: &[Plan]) -> Gpus {
        let pins = self.pins();
        let recorded = plans.iter().flat_map(|plan| {
            plan.outputs
                .iter()
                .filter_map(move |output| pins.package_of(plan, output))
        });
        let mut choices = [self.gpus.clone()]
            .into_iter()
            .chain(recorded.map(Recorded::gpus));
        choices.find(|gpus| !gpus.is_empty()).unwrap_or_default()
    }

    pub(crate) fn compression_for(&self, recorded: Option<&Recorded>) -> Compression {
        let recorded = recorded.and_then(|package| package.provenance.compression);
        self.compression.or(recorded).unwrap_or_default()
    }

    pub(crate) fn dates_for(&self, recorded: Option<&Recorded>) -> Dates {
        let recorded_date = recorded.and_then(|package| package.index.timestamp);
        let fixed = recorded_date
            .map(|date| date.timestamp().unsigned_abs())
            .or(self.source_date_epoch);
        Dates {
            package: fixed.unwrap_or(self.now),
            payload: recorded.and_then(|package| package.payload_date).or(fixed),
        }
    }
}
