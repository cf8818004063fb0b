//! What earlier imports have left in the channel that receives the packages.

use std::path::Path;

use rattler_conda_types::{PackageRecord, Subdir};
use repack_channel::{Channel, Entry, STACK_MARK, WHEEL_MARK};

use crate::error::Result;

pub(crate) struct OutputChannel {
    /// With the yanked packages.
    pub entries: Vec<Entry>,
    platform: Subdir,
}

pub(crate) fn is_stack(package: &PackageRecord) -> bool {
    package.build.as_str().contains(STACK_MARK)
}

pub(crate) fn is_converted(package: &PackageRecord) -> bool {
    package.build.as_str().contains(WHEEL_MARK) && !is_stack(package)
}

impl OutputChannel {
    pub fn read(folder: &Path, platform: Subdir) -> Result<Self> {
        let reader = Channel::open(folder)?.reader();
        let entries = if reader.is_channel()? {
            reader.entries_with_yanked()?
        } else {
            Vec::new()
        };
        Ok(Self { entries, platform })
    }

    /// The converted wheels that the target platform can install.
    pub fn wheels(&self) -> impl Iterator<Item = &Entry> {
        let subdirs = [self.platform.as_str(), Subdir::NoArch.as_str()];
        let entries = self.entries.iter();
        entries
            .filter(move |entry| is_converted(&entry.record) && subdirs.contains(&entry.subdir()))
    }
}
