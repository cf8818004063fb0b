//! A package's entry in the index as its metadata gives it, before any correction.

use rattler_conda_types::RepodataRevision;
use rattler_conda_types::package::IndexJson;
use repack_package::{Digests, Info};
use serde_json::Value;

use super::fields::Fields;
use crate::error::{Error, Result};
use crate::names::is_package;

/// conda-index leaves these fields of `index.json` out of repodata, and the first two are the channel's to give.
const UNLISTED: [&str; 12] = [
    "attestations_sha256",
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

pub(crate) struct OwnEntry {
    /// Its entry in repodata, as JSON.
    pub fields: String,
    /// As JSON.
    pub run_exports: String,
    /// Whether only clients that know CEP 48 can read `fields`.
    pub needs_v3: bool,
}

impl OwnEntry {
    /// Fails unless `file` is the name that `index` gives the package.
    pub fn new(file: &str, index: &IndexJson, info: &Info, digests: &Digests) -> Result<Self> {
        check_name(file, index)?;
        let read = |name| match info.json::<Fields>(name) {
            Ok(fields) => Ok(fields.unwrap_or_default()),
            Err(error) => Err(Error::of_package(file, error)),
        };
        let mut fields = read("index.json")?;
        fields.retain(|key, _| !UNLISTED.contains(&key.as_str()));
        fields.insert("md5".into(), digests.md5.as_str().into());
        fields.insert("sha256".into(), digests.sha256.as_str().into());
        fields.insert("size".into(), digests.size.into());
        let v3_specs = v3_specs(index);
        let needs_v3 = v3_specs.is_some();
        fields.extend(v3_specs.unwrap_or_default());
        fields.sort_keys();
        Ok(Self {
            fields: Value::Object(fields).to_string(),
            run_exports: Value::Object(read("run_exports.json")?).to_string(),
            needs_v3,
        })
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

/// For a package that lies in `subdir`. The oldest packages name none, and belong wherever they are.
pub(crate) fn check_subdir(subdir: &str, file: &str, index: &IndexJson) -> Result<()> {
    if let Some(named) = index.subdir.as_deref()
        && named != subdir
    {
        let cause = format!("its metadata says that it belongs in {named}; move it there");
        return Err(Error::bad_package(file, cause));
    }
    Ok(())
}
