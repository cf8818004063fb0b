//! What the index needs of one package, so that the package is read only once.

use std::path::Path;

use rattler_conda_types::package::IndexJson;
use repack_package::{Digests, Info, Project, projects_of, read_file_list};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::contents::Contents;
use super::fields::Fields;
use super::installation::Installation;
use super::origin::Origin;
use super::own_entry::{OwnEntry, check_subdir};
use crate::error::{Error, Result};

/// The fields of `about.json` that `channeldata.json` repeats.
const DESCRIBING: [&str; 7] = [
    "summary",
    "description",
    "home",
    "license",
    "dev_url",
    "doc_url",
    "doc_source_url",
];

/// JSON stays text here: most runs only copy it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub name: String,
    pub version: String,
    pub build_number: u64,
    pub sha256: String,
    /// The package's entry in repodata.
    pub fields: String,
    pub run_exports: String,
    pub about: String,
    /// Its entry in `contents.json.zst`.
    pub contents: String,
    /// `null` if another tool built it.
    pub origin: String,
    pub projects: Vec<Project>,
    pub gpu_targets: Vec<String>,
    /// When it was built, in Unix milliseconds.
    pub timestamp: Option<i64>,
    pub installation: Installation,
    /// Whether only clients that know CEP 48 can read its entry.
    pub needs_v3: bool,
    /// When it was first listed, in Unix milliseconds. It is also the last of `fields`.
    indexed_at: Option<i64>,
}

impl Record {
    /// The record of the package at `path`, which is called `file` and whose `index.json` is `index`.
    pub fn new(
        path: &Path,
        file: &str,
        index: &IndexJson,
        info: &Info,
        digests: Digests,
    ) -> Result<Self> {
        let entry = OwnEntry::new(file, index, info, &digests)?;
        // A description is optional, so a broken one does not keep a package out.
        let about = info.json::<Fields>("about.json").ok().flatten();
        let mut about = about.unwrap_or_default();
        about.retain(|key, value| DESCRIBING.contains(&key.as_str()) && value.is_string());
        let provenance = info.provenance().ok().flatten();
        let origin = provenance
            .as_ref()
            .map(|provenance| Origin::of(provenance, info.stack_lock_file()));
        let origin = serde_json::to_string(&origin);
        let provenance = provenance.unwrap_or_default();
        let mut sources = provenance.lock.sources.iter();
        if let Some(url) = sources.find_map(|source| source.urls.first()) {
            about.insert("source_url".into(), url.as_str().into());
        }
        let (paths, file_list) = match info.paths().ok().flatten() {
            Some(paths) => (paths, Vec::new()),
            None => (
                Vec::new(),
                read_file_list(path).map_err(std::io::Error::other)?,
            ),
        };
        Ok(Self {
            name: index.name.as_normalized().to_owned(),
            version: index.version.to_string(),
            build_number: index.build_number,
            sha256: digests.sha256,
            fields: entry.fields,
            run_exports: entry.run_exports,
            about: Value::Object(about).to_string(),
            contents: Contents::json_of(path, index.subdir.as_deref(), &provenance, &paths)?,
            origin: origin.map_err(std::io::Error::from)?,
            projects: projects_of(
                &index.version.to_string(),
                paths
                    .iter()
                    .map(|listed| &listed.path)
                    .chain(&file_list)
                    .map(String::as_str),
                &provenance,
                info.stack_lock_file(),
            ),
            gpu_targets: in_display_order(provenance.gpu_targets.into_values().flatten().collect()),
            timestamp: index.timestamp.map(|time| time.timestamp_millis()),
            installation: Installation::of(&paths),
            needs_v3: entry.needs_v3,
            indexed_at: None,
        })
    }

    pub fn indexed_at(&self) -> Option<i64> {
        self.indexed_at
    }

    pub fn set_indexed_at(&mut self, time: i64) {
        let ending = |time: Option<i64>| {
            time.map_or("}".into(), |time| {
                format!(r#","indexed_timestamp":{time}}}"#)
            })
        };
        if self.indexed_at != Some(time) {
            self.fields
                .truncate(self.fields.len() - ending(self.indexed_at).len());
            self.indexed_at = Some(time);
            let ending = ending(self.indexed_at);
            self.fields.reserve_exact(ending.len());
            self.fields.push_str(&ending);
        }
    }

    /// Reads the package that lies in `subdir` as `file`.
    pub fn read(path: &Path, subdir: &str, file: &str) -> Result<Self> {
        let of_package = |error| Error::of_package(file, error);
        let info = repack_package::check_for_listing(path).map_err(of_package)?;
        let index = info.index().map_err(of_package)?;
        let record = Self::new(path, file, &index, &info, Digests::of(path)?)?;
        check_subdir(subdir, file, &index)?;
        Ok(record)
    }
}

/// NVIDIA's machine code comes first, and `sm_90a` before `sm_100`.
fn in_display_order(mut targets: Vec<String>) -> Vec<String> {
    targets.sort_by_cached_key(|target| {
        let without_suffix = target.trim_end_matches(char::is_alphabetic);
        (
            !target.starts_with("sm_"),
            without_suffix.len(),
            target.clone(),
        )
    });
    targets.dedup();
    targets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpu_targets_are_ordered_by_kind_and_number() {
        let cases = [
            ("sm_100 sm_90a sm_75 sm_90", "sm_75 sm_90 sm_90a sm_100"),
            ("compute_90 sm_90 sm_90", "sm_90 compute_90"),
            ("gfx1100 gfx942", "gfx942 gfx1100"),
        ];
        for (found, expected) in cases {
            let targets = found.split(' ').map(str::to_owned).collect();
            assert_eq!(in_display_order(targets).join(" "), expected);
        }
    }
}
