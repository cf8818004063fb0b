//! One wheel of each project, whether uv or a lock file chose it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pep508_rs::PackageName;
use url::Url;

use crate::needs::{Named, Needs};
use crate::tags::{Fit, WheelName};
use crate::target::Target;

/// The hashes that a requirements file allows for a project.
pub type PinnedHashes = BTreeMap<PackageName, BTreeSet<String>>;

#[derive(Debug)]
pub struct Choice {
    pub target: Target,
    pub wheels: Vec<ChosenWheel>,
    /// The projects of a lock file that have no wheel for the target.
    pub without_wheel: Vec<PackageName>,
    /// The command line's requirements.
    pub asked: Vec<String>,
    /// Empty for another tool's lock file, which does not say.
    pub named: Named,
    /// What the user's constraints files ask of versions.
    pub constraints: Needs,
    pub pinned_sha256: PinnedHashes,
    /// What an earlier import converted, so that a repeat does too.
    pub converted: BTreeSet<PackageName>,
    /// Whether even the dependencies that the channels have are converted.
    pub is_self_contained: bool,
}

#[derive(Debug, Clone)]
pub struct ChosenWheel {
    pub file_name: String,
    pub name: WheelName,
    pub fit: Fit,
    pub place: Place,
    /// By algorithm.
    pub hashes: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub enum Place {
    /// Absolute.
    Path(PathBuf),
    Url(Url),
}

impl Choice {
    /// Whether pip's credentials and certificates could matter.
    pub fn has_remote_wheels(&self) -> bool {
        self.wheels
            .iter()
            .any(|wheel| matches!(wheel.place, Place::Url(_)))
    }
}
