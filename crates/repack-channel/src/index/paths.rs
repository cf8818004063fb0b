//! The little of a package's `paths.json` that the index needs.

use repack_package::Info;
use serde::Deserialize;

#[derive(Deserialize)]
struct Paths {
    paths: Vec<ListedPath>,
}

#[derive(Deserialize)]
pub(super) struct ListedPath {
    #[serde(rename = "_path")]
    pub path: String,
    pub prefix_placeholder: Option<String>,
    pub file_mode: Option<String>,
}

/// Empty for a package that is too old to have a `paths.json`.
pub(super) fn listed_paths(info: &Info) -> Vec<ListedPath> {
    let listing = info.json::<Paths>("paths.json").ok().flatten();
    listing.map(|listing| listing.paths).unwrap_or_default()
}
