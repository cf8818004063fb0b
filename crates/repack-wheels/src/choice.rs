//! One wheel of each project, whether pip or a lock file chose it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pep508_rs::PackageName;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::needs::{Named, Needs};
use crate::tags::{Fit, WheelName};
use crate::target::Target;

#[derive(Debug)]
pub struct Choice {
    pub target: Target,
    /// In the order of installing.
    pub wheels: Vec<ChosenWheel>,
    /// The projects of a lock file that have no wheel for the target.
    pub without_wheel: Vec<PackageName>,
    /// The name of the stack's package, once it has one.
    pub name: Option<String>,
    /// The command line's requirements.
    pub asked: Vec<String>,
    /// Empty for another tool's lock file, which does not say.
    pub named: Named,
    /// What the user's constraints files ask of versions.
    pub constraints: Needs,
    /// What the user wants converted, and what an earlier import converted, so that a repeat does too.
    pub converted: BTreeSet<PackageName>,
    /// What the user wants from the channels, each with its package's name if that is given.
    pub from_channels: BTreeMap<PackageName, Option<String>>,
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
    /// A requirements file's, by algorithm. If there are any, the file must have one of them.
    pub allowed_hashes: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone)]
pub enum Place {
    /// Absolute.
    Path(PathBuf),
    Url(Url),
}

impl From<Url> for Place {
    fn from(url: Url) -> Self {
        match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => Self::Path(path),
            _ => Self::Url(url),
        }
    }
}

impl Place {
    pub(crate) fn file_name(&self) -> String {
        match self {
            Self::Path(path) => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            Self::Url(url) => {
                let name = url.path().rsplit('/').next().unwrap_or_default();
                percent_decode_str(name).decode_utf8_lossy().into_owned()
            }
        }
    }
}

impl Choice {
    pub(crate) fn empty(target: Target) -> Self {
        Self {
            target,
            wheels: Vec::new(),
            without_wheel: Vec::new(),
            name: None,
            asked: Vec::new(),
            named: Named::new(),
            constraints: Needs::new(),
            converted: BTreeSet::new(),
            from_channels: BTreeMap::new(),
            is_self_contained: false,
        }
    }

    /// Those of the wheels for which pip's credentials and certificates could matter.
    pub fn urls(&self) -> impl Iterator<Item = &Url> {
        self.wheels.iter().filter_map(|wheel| match &wheel.place {
            Place::Url(url) => Some(url),
            Place::Path(_) => None,
        })
    }
}
