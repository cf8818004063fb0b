//! What the two kinds of lock file have in common.

use percent_encoding::percent_decode_str;
use rattler_conda_types::{PackageArchiveHash, PackageRecord, RepoDataRecord};
use repack_channel::Corrections;
use repack_channel::names::file_name;
use repack_digest::Algorithm;

/// One locked package.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Locked {
    /// A URL or a path.
    pub location: String,
    /// Algorithms, each with its digest in lower-case hexadecimal.
    pub checksums: Vec<(Algorithm, String)>,
    /// Its dependencies as the solver saw them. Channels patch these, so the package's own may differ.
    pub fields: Corrections,
}

impl Locked {
    pub(super) fn new(location: &str) -> Self {
        Self {
            location: location.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn of_record(location: &str, record: &PackageRecord) -> Self {
        let mut locked = Self::new(location);
        let hashes = [
            record.sha256.map(PackageArchiveHash::Sha256),
            record.md5.map(PackageArchiveHash::Md5),
        ];
        for hash in hashes.into_iter().flatten() {
            locked.add_checksum(hash);
        }
        locked.fields = Corrections {
            depends: Some(record.depends.clone()),
            constrains: Some(record.constrains.clone()),
        };
        locked
    }

    /// As a channel has it.
    pub fn file_name(&self) -> String {
        let path = self.location.split(['?', '#']).next().unwrap_or_default();
        percent_decode_str(file_name(path))
            .decode_utf8_lossy()
            .into_owned()
    }

    pub(super) fn add_checksum(&mut self, hash: PackageArchiveHash) {
        self.checksums.push(match hash {
            PackageArchiveHash::Sha256(digest) => (Algorithm::Sha256, hex::encode(digest)),
            PackageArchiveHash::Md5(digest) => (Algorithm::Md5, hex::encode(digest)),
        });
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Conda(Locked),
    /// From PyPI, or built from source.
    Foreign {
        location: String,
    },
}

impl From<&RepoDataRecord> for Locked {
    fn from(solved: &RepoDataRecord) -> Self {
        Self::of_record(solved.url.as_str(), &solved.package_record)
    }
}
