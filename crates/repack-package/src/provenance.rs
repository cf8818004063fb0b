//! `info/repack/provenance.json`: where a package's files came from. A stored format.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::BinarySummary;
use repack_gpu::Gpus;
use serde::{Deserialize, Serialize};

use crate::compression::Compression;
use crate::lock::{Lock, SourceKind, SourceRecord};

pub(crate) const PATH: &str = "repack/provenance.json";

/// The record of one build.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// [`Provenance::FORMAT`] when it was written.
    pub format: u32,
    /// The program and its version.
    pub builder: String,
    #[serde(flatten)]
    pub lock: Lock,
    /// The first release did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// The level of the sandbox that scripts, build backends and tests ran in. 0.1 had none, and did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// The regular files by path.
    pub files: BTreeMap<String, FileOrigin>,
    /// The GPU targets of each library, by SONAME or else by path.
    pub gpu_targets: BTreeMap<String, Vec<String>>,
    /// Spares an index reading the payload. Earlier releases did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binaries: Option<BinarySummary>,
    /// The GPUs, such as `sm_90`, whose code alone it has. Empty for a whole build.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slimmed_for: Vec<String>,
    /// The lints that the recipe allows.
    pub allowed: Vec<AllowedLint>,
    /// The libraries that must load with no search path.
    pub relocated: Vec<String>,
    /// Needed libraries that the recipe expects the machine to have.
    pub left_to_machine: Vec<String>,
}

impl Provenance {
    /// The version of the format.
    pub const FORMAT: u32 = 1;

    /// Under `info/`.
    pub const PATH: &str = PATH;

    /// The package that `mirror` made this slim build from, if it did.
    pub fn original(&self) -> Option<&SourceRecord> {
        self.lock
            .sources
            .iter()
            .find(|source| source.kind == SourceKind::Conda)
    }

    /// Those that the package has files of.
    pub(crate) fn used_sources(&self) -> impl Iterator<Item = &SourceRecord> {
        let used = BTreeSet::from_iter(self.files.values().filter_map(|file| file.source));
        used.into_iter()
            .filter_map(|position| self.lock.sources.get(position))
    }

    /// [`Provenance::slimmed_for`], as GPUs.
    pub fn gpus(&self) -> Gpus {
        Gpus::from_names(&self.slimmed_for)
    }
}

/// How a file relates to the vendor's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileStatus {
    /// Byte for byte a file of a source.
    Vendor,
    /// A file of a source with only its search path rewritten.
    Relocated,
    /// A file of a source without the code for other GPUs.
    Slimmed,
    /// Named like a file of a source, with other contents.
    Modified,
    /// Made by the recipe.
    Generated,
}

impl FileStatus {
    /// As it is stored.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vendor => "vendor",
            Self::Relocated => "relocated",
            Self::Slimmed => "slimmed",
            Self::Modified => "modified",
            Self::Generated => "generated",
        }
    }
}

/// Where one file came from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileOrigin {
    /// How it relates to the vendor's file.
    pub status: FileStatus,
    /// An index into [`Lock::sources`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
    /// The vendor's file in the unpacked source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_path: Option<String>,
    /// What was changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// Whether a slimmed file's search path was rewritten too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub also_relocated: bool,
}

/// A finding that the recipe accepts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AllowedLint {
    /// The lint's name.
    pub lint: String,
    /// A pattern for the files.
    pub path: String,
    /// The recipe's reason.
    pub reason: String,
}
