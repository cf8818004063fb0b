//! Which of a package's versions is the newer.

use rattler_conda_types::Version;
use repack_channel::{Entry, is_imported};

/// Greater for a newer version.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VersionRank {
    version: Version,
    /// For an imported wheel with a local version. Python ranks `2.3+fix4` above `2.3`, and conda below.
    with_local_part: Option<Version>,
}

impl VersionRank {
    pub fn of(entry: &Entry) -> Self {
        let version = entry.record.version.version();
        let is_local_wheel = version.has_local() && is_imported(entry.record.build.as_str());
        match is_local_wheel {
            true => Self {
                version: version.strip_local().into_owned(),
                with_local_part: Some(version.clone()),
            },
            false => Self {
                version: version.clone(),
                with_local_part: None,
            },
        }
    }
}
