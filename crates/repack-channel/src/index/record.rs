//! What the index needs of one package, so that the package is read only once.

use std::path::Path;

use rattler_conda_types::RepodataRevision;
use rattler_conda_types::package::IndexJson;
use repack_package::{Digests, Info};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::contents::Contents;
use super::installation::Installation;
use super::origin::Origin;
use super::paths::listed_paths;
use crate::error::{Error, Result};
use crate::names::is_package;

/// conda-index leaves these fields of `index.json` out of repodata, and the first is the channel's to give.
const UNLISTED: [&str; 11] = [
    "indexed_timestamp",
    "arch",
    "has_prefix",
    "mtime",
    "platform",
    "ucs",
    "requires_features",
    "binstar",
    "target-triplet",
    "machine",
    "operatingsystem",
];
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

/// A JSON object whose shape is the package's. Fields that we do not know pass through, in their order.
pub(crate) type Fields = Map<String, Value>;

/// Parses JSON that a record holds.
pub(crate) fn parse_fields(json: &str) -> Fields {
    serde_json::from_str(json).unwrap_or_default()
}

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
        check_name(file, index)?;
        let read = |name| match info.json::<Fields>(name) {
            Ok(fields) => Ok(fields.unwrap_or_default()),
            Err(error) => Err(Error::of_package(file, error)),
        };
        let mut fields = read("index.json")?;
        fields.retain(|key, _| !UNLISTED.contains(&key.as_str()));
        fields.insert("md5".into(), digests.md5.into());
        fields.insert("sha256".into(), digests.sha256.as_str().into());
        fields.insert("size".into(), digests.size.into());
        let v3_specs = v3_specs(index);
        let needs_v3 = v3_specs.is_some();
        fields.extend(v3_specs.unwrap_or_default());
        fields.sort_keys();
        // A description is optional, so a broken one does not keep a package out.
        let mut about = read("about.json").unwrap_or_default();
        about.retain(|key, value| DESCRIBING.contains(&key.as_str()) && value.is_string());
        let provenance = info.provenance().ok().flatten();
        let origin = serde_json::to_string(&provenance.as_ref().map(Origin::of));
        let provenance = provenance.unwrap_or_default();
        let mut sources = provenance.lock.sources.iter();
        if let Some(url) = sources.find_map(|source| source.urls.first()) {
            about.insert("source_url".into(), url.as_str().into());
        }
        let paths = listed_paths(info);
        Ok(Self {
            name: index.name.as_normalized().to_owned(),
            version: index.version.to_string(),
            build_number: index.build_number,
            sha256: digests.sha256,
            fields: Value::Object(fields).to_string(),
            run_exports: Value::Object(read("run_exports.json")?).to_string(),
            about: Value::Object(about).to_string(),
            contents: Contents::json_of(path, info, &provenance, &paths)?,
            origin: origin.map_err(std::io::Error::from)?,
            gpu_targets: in_display_order(provenance.gpu_targets.into_values().flatten().collect()),
            timestamp: index.timestamp.map(|time| time.timestamp_millis()),
            installation: Installation::of(&paths),
            needs_v3,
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
        if let Some(named) = index.subdir
            && named != subdir
        {
            let cause = format!("its metadata says that it belongs in {named}; move it there");
            return Err(Error::bad_package(file, cause));
        }
        Ok(record)
    }
}

/// The specs as `v3` must have them, if the package uses conditions, extras or flags (CEPs 43 to 45).
fn v3_specs(index: &IndexJson) -> Option<Fields> {
    let mut specs = index.depends.iter().chain(&index.constrains);
    // This spares parsing the specs of nearly every package.
    if index.repodata_revision.is_none()
        && index.extra_depends.is_empty()
        && index.flags.is_empty()
        && !specs.any(|spec| spec.contains('['))
    {
        return None;
    }
    let validated = index.clone().into_validated().ok()?;
    if validated.required_repodata_revision() != RepodataRevision::V3 {
        return None;
    }
    let specs = validated
        .into_parts()
        .1
        .render_for_revision(RepodataRevision::V3)
        .ok()?;
    let mut fields = Fields::new();
    fields.insert("depends".into(), specs.depends.into());
    if !specs.constrains.is_empty() {
        fields.insert("constrains".into(), specs.constrains.into());
    }
    if !specs.extra_depends.is_empty() {
        fields.insert(
            "extra_depends".into(),
            specs.extra_depends.into_iter().collect(),
        );
    }
    Some(fields)
}

fn check_name(file: &str, index: &IndexJson) -> Result<()> {
    let name = index.name.as_source();
    let stem = format!("{name}-{}-{}", index.version, index.build);
    if !matches!(file.strip_prefix(&stem), Some(".conda" | ".tar.bz2")) {
        let cause = format!("its metadata says that it is {stem}; restore that name");
        return Err(Error::bad_package(file, cause));
    }
    if !is_package(file) {
        let cause = "its version or build string has characters that a URL cannot carry";
        return Err(Error::bad_package(file, cause));
    }
    Ok(())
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
