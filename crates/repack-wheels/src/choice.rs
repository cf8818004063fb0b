//! One wheel of each project, whether uv or a lock file chose it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pep508_rs::PackageName;
use url::Url;

use crate::needs::{Named, Needs};
use crate::tags::{Fit, WheelName};
use crate::target::Target;

/// The hashes that a requirements file allows for a project.
pub(crate) type PinnedHashes = BTreeMap<PackageName, BTreeSet<String>>;

#[derive(Debug)]
pub struct Choice {
    pub target: Target,
    pub(crate) wheels: Vec<ChosenWheel>,
    /// The projects of a lock file that have no wheel for the target.
    pub(crate) without_wheel: Vec<PackageName>,
    /// The command line's requirements.
    pub(crate) asked: Vec<String>,
    /// Empty for another tool's lock file, which does not say.
    pub(crate) named: Named,
    /// What the user's constraints files ask of versions.
    pub(crate) constraints: Needs,
    pub(crate) pinned_sha256: PinnedHashes,
    /// What an earlier import converted, so that a repeat does too.
    pub(crate) converted: BTreeSet<PackageName>,
    /// Whether even the dependencies that the channels have are converted.
    pub is_self_contained: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct ChosenWheel {
    pub file_name: String,
    pub name: WheelName,
    pub fit: Fit,
    pub place: Place,
    /// By algorithm.
    pub hashes: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub(crate) enum Place {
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
