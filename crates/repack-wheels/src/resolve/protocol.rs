//! What repack asks of the driver, and what that answers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pep508_rs::{MarkerEnvironment, Requirement};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Serialize)]
pub(super) struct Request<'a> {
    /// Those of `pip install`.
    pub arguments: Vec<String>,
    /// For messages.
    pub target: String,
    pub markers: MarkerEnvironment,
    pub preferred_indexes: &'a [String],
    pub insecure_hosts: &'a [String],
    /// A lock file's wheels, which only need credentials.
    pub locked_urls: Vec<String>,
    pub cache: &'a Path,
    pub offline: bool,
}

#[derive(Deserialize)]
pub(super) struct Answer {
    /// Those of indexes and wheels, with their credentials.
    pub urls: Vec<String>,
    pub certificates: Option<PathBuf>,
    pub identity: Option<PathBuf>,
    pub proxy: Option<String>,
    pub trusted_hosts: Vec<String>,
    /// In the order in which pip would install them.
    pub wheels: Vec<Wheel>,
    /// Only those whose markers hold, like `constraints`.
    pub named: Vec<Requirement>,
    pub constraints: Vec<Requirement>,
    pub warnings: Vec<String>,
    /// A cause and a remedy.
    pub refusal: Option<(String, String)>,
}

#[derive(Deserialize)]
pub(super) struct Wheel {
    pub url: Url,
    /// Those of its link, by algorithm.
    pub hashes: BTreeMap<String, String>,
    pub allowed_hashes: BTreeMap<String, Vec<String>>,
}
