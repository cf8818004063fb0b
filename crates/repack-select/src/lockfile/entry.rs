//! What the two kinds of lock file have in common.

use std::collections::BTreeSet;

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
    /// Those of its lock file's environments that have it, each for one platform. An explicit list names none.
    pub environments: BTreeSet<String>,
    pub sidecar: Sidecar,
}

/// What is known of the file with a package's attestations.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Sidecar {
    /// Lock files do not tell.
    #[default]
    Unknown,
    Absent,
    Sha256(String),
}

impl From<&PackageRecord> for Sidecar {
    /// For a record in an index.
    fn from(record: &PackageRecord) -> Self {
        record
            .attestations_sha256
            .map_or(Self::Absent, |sha256| Self::Sha256(hex::encode(sha256)))
    }
}

impl Locked {
    pub(super) fn new(location: &str) -> Self {
        Self {
            location: location.to_owned(),
            ..Self::default()
        }
    }

    pub fn of_record(location: &str, record: &PackageRecord) -> Self {
        let mut locked = Self::new(location);
        let hashes = [
            record.sha256.map(PackageArchiveHash::Sha256),
            record.md5.map(PackageArchiveHash::Md5),
        ];
        for hash in hashes.into_iter().flatten() {
            locked.add_checksum(hash);
        }
        locked.fields = record.into();
        locked
    }

    /// As a channel has it.
    pub fn file_name(&self) -> String {
        let path = self.location.split(['?', '#']).next().unwrap_or_default();
        percent_decode_str(file_name(path))
            .decode_utf8_lossy()
            .into_owned()
    }

    /// Whether `record` is of this very file, as far as it has a checksum that tells.
    pub fn is_file_of(&self, record: &PackageRecord) -> bool {
        let theirs = Self::of_record("", record).checksums;
        !self.checksums.is_empty() && self.checksums.iter().all(|own| theirs.contains(own))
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
        Self {
            sidecar: (&solved.package_record).into(),
            ..Self::of_record(solved.url.as_str(), &solved.package_record)
        }
    }
}
