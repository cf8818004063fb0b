//! The release to move to, and the index that is asked about wheels.

use std::collections::BTreeMap;

use rattler_conda_types::Subdir;

use crate::identity::Identity;
use crate::manifest::Manifest;

/// What to move to.
#[derive(Debug, Clone, Copy)]
pub enum Release<'a> {
    /// The archives of a manifest.
    Manifest(&'a Manifest),
    /// A version of a project in the index; an empty version means the newest.
    Project(&'a Identity),
    /// One file: its identity, its URL or path, and its sha256.
    File(&'a Identity, &'a str, &'a str),
    /// The newest version of each of the recipe's wheels.
    Newest,
}

/// Gives the version and sha256 of a project's wheel for a version, a platform and a Python.
pub type LookUp<'a> = &'a dyn Fn(&str, &str, Subdir, &str) -> Result<(String, String), String>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WheelQuery {
    pub project: String,
    /// Empty for the newest.
    pub version: String,
    pub platform: Subdir,
    pub python: String,
}

#[derive(Clone)]
pub(super) struct FoundWheel {
    pub version: String,
    pub sha256: String,
}

/// Asks each question once: many variants name the same wheel, and an answer takes seconds.
pub(super) struct WheelIndex<'a> {
    look_up: LookUp<'a>,
    answers: BTreeMap<WheelQuery, Result<FoundWheel, String>>,
}

impl<'a> WheelIndex<'a> {
    pub fn new(look_up: LookUp<'a>) -> Self {
        Self {
            look_up,
            answers: BTreeMap::new(),
        }
    }

    pub fn find(&mut self, query: WheelQuery) -> Result<FoundWheel, String> {
        let answer = self.answers.entry(query).or_insert_with_key(|query| {
            let (version, sha256) = (self.look_up)(
                &query.project,
                &query.version,
                query.platform,
                &query.python,
            )?;
            Ok(FoundWheel { version, sha256 })
        });
        answer.clone()
    }
}
