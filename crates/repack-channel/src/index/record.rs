//! What the index needs of one package, so that the package is read only once.

use std::path::Path;

use repack_package::{Digests, Info};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::names::is_package;

/// conda-index leaves these fields of `index.json` out of repodata.
const UNLISTED: [&str; 10] = [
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
    pub gpu_targets: Vec<String>,
}

impl Record {
    /// The record of the package called `file`, and the subdir that it names.
    pub fn new(file: &str, info: &Info, digests: Digests) -> Result<(Self, Option<String>)> {
        let bad = |cause: String| Error::BadPackage {
            file: file.to_owned(),
            cause,
        };
        let of_package = |error| Error::of_package(file, error);
        let object = |name| {
            info.json::<Map<String, Value>>(name)
                .map(Option::unwrap_or_default)
                .map_err(of_package)
        };
        let index = info.index().map_err(of_package)?;
        let stem = format!(
            "{}-{}-{}",
            index.name.as_source(),
            index.version,
            index.build
        );
        if file
            .strip_prefix(&stem)
            .is_none_or(|suffix| ![".conda", ".tar.bz2"].contains(&suffix))
        {
            return Err(bad(format!(
                "its metadata says that it is {stem}; restore that name"
            )));
        } else if !is_package(file) {
            return Err(bad(
                "its version or build string has characters that a URL cannot carry".into(),
            ));
        }
        let mut fields = object("index.json")?;
        fields.retain(|key, _| !UNLISTED.contains(&key.as_str()));
        fields.extend([
            ("md5".into(), digests.md5.into()),
            ("sha256".into(), digests.sha256.as_str().into()),
            ("size".into(), digests.size.into()),
        ]);
        fields.sort_keys();
        // A description is optional, so a broken one does not keep a package out.
        let mut about = object("about.json").unwrap_or_default();
        about.retain(|key, value| DESCRIBING.contains(&key.as_str()) && value.is_string());
        let targets = info
            .provenance()
            .ok()
            .flatten()
            .into_iter()
            .flat_map(|record| record.gpu_targets.into_values().flatten());
        let mut gpu_targets: Vec<_> = targets.collect();
        gpu_targets.sort_by_cached_key(|target| {
            (
                !target.starts_with("sm_"),
                target.trim_end_matches(char::is_alphabetic).len(),
                target.clone(),
            )
        });
        gpu_targets.dedup();
        let record = Self {
            name: index.name.as_normalized().to_owned(),
            version: index.version.to_string(),
            build_number: index.build_number,
            sha256: digests.sha256,
            fields: Value::Object(fields).to_string(),
            run_exports: Value::Object(object("run_exports.json")?).to_string(),
            about: Value::Object(about).to_string(),
            gpu_targets,
        };
        Ok((record, index.subdir))
    }

    /// Reads the package that lies in `subdir` as `file`.
    pub fn read(path: &Path, subdir: &str, file: &str) -> Result<Self> {
        let info = Info::read(path).map_err(|error| Error::of_package(file, error))?;
        match Self::new(file, &info, Digests::of(path)?)? {
            (_, Some(named)) if named != subdir => Err(Error::BadPackage {
                file: file.to_owned(),
                cause: format!("its metadata says that it belongs in {named}; move it there"),
            }),
            (record, _) => Ok(record),
        }
    }
}

/// Parses JSON that a record holds.
pub(crate) fn object(json: &str) -> Map<String, Value> {
    serde_json::from_str(json).unwrap_or_default()
}
