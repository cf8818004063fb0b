//! A channel's uploads and the questions about them, each kind in batches.

use repack_channel::{Channel, Outcome, Package, PublishOptions};
use tempfile::NamedTempFile;

use crate::batch::Batches;
use crate::refusal::Refusal;

pub(crate) struct Upload {
    pub package: Package,
    /// Holds the package's bytes until the channel has them.
    pub _file: NamedTempFile,
    pub force: bool,
    pub who: String,
}

impl Upload {
    fn options(&self) -> PublishOptions<'_> {
        PublishOptions {
            who: &self.who,
            force: self.force,
            from: None,
        }
    }
}

/// The two have a thread each, so that no question waits for a large package to reach a bucket.
pub(crate) struct Publisher {
    pub uploads: Batches<Upload, Outcome>,
    /// From a key to the sha256 that the index has for it.
    pub look_ups: Batches<String, Option<String>>,
}

impl Publisher {
    pub fn start(channel: &Channel) -> Self {
        let (written, read) = (channel.clone(), channel.clone());
        Self {
            uploads: Batches::start(move |uploads: Vec<Upload>| {
                let each = uploads
                    .iter()
                    .map(|upload| (&upload.package, upload.options()));
                let (outcomes, _) = written.publish_each(each)?;
                Ok(outcomes
                    .into_iter()
                    .map(|outcome| outcome.map_err(Refusal::from))
                    .collect())
            }),
            look_ups: Batches::start(move |keys: Vec<String>| {
                Ok(read.listed_sha256(&keys)?.into_iter().map(Ok).collect())
            }),
        }
    }
}
