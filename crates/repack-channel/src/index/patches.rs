//! `patch_instructions.json`: corrections to repodata that leave the packages alone.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::record::object;
use crate::error::{Error, Result};
use crate::names::PATCHES;
use crate::store::Store;

type Corrections = BTreeMap<String, Map<String, Value>>;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Patches {
    patch_instructions_version: u32,
    packages: Corrections,
    #[serde(rename = "packages.conda")]
    conda_packages: Corrections,
    remove: BTreeSet<String>,
    revoke: BTreeSet<String>,
}

/// Instructions for a `.tar.bz2` also reach its `.conda` twin.
fn names(file: &str) -> impl Iterator<Item = String> {
    file.strip_suffix(".conda")
        .map(|stem| format!("{stem}.tar.bz2"))
        .into_iter()
        .chain([file.to_owned()])
}

impl Patches {
    pub fn load(store: &dyn Store, subdir: &str) -> Result<Self> {
        let key = format!("{subdir}/{PATCHES}");
        let Some(bytes) = store.read(&key)? else {
            return Ok(Self::default());
        };
        let parsed =
            serde_json::from_slice::<Self>(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes));
        match parsed.map_err(|error| {
            Error::unusable(
                format!("{key}: {error}"),
                "correct the file; the index is unchanged",
            )
        })? {
            patches if patches.patch_instructions_version > 1 => Err(Error::unusable(
                format!("{key}: `patch_instructions_version` is not 1"),
                "repack reads only version 1",
            )),
            patches => Ok(patches),
        }
    }

    pub fn correct(&mut self, file: &str, fields: Map<String, Value>) {
        self.patch_instructions_version = 1;
        let corrections = if file.ends_with(".conda") {
            &mut self.conda_packages
        } else {
            &mut self.packages
        };
        corrections
            .entry(file.to_owned())
            .or_default()
            .extend(fields);
    }

    pub fn removes(&self, file: &str) -> bool {
        !self.remove.is_empty() && names(file).any(|name| self.remove.contains(&name))
    }

    pub fn apply<'a>(&self, file: &str, fields: &'a str) -> Cow<'a, str> {
        let corrections: Vec<_> = names(file)
            .filter_map(|name| self.packages.get(&name).or(self.conda_packages.get(&name)))
            .flatten()
            .collect();
        let is_revoked =
            !self.revoke.is_empty() && names(file).any(|name| self.revoke.contains(&name));
        if corrections.is_empty() && !is_revoked {
            return fields.into();
        }
        let mut fields = object(fields);
        for (key, value) in corrections {
            match value {
                Value::Null => fields.remove(key),
                _ => fields.insert(key.clone(), value.clone()),
            };
        }
        if is_revoked {
            fields.insert("revoked".into(), true.into());
            if let Value::Array(depends) =
                fields.entry("depends").or_insert(Value::Array(Vec::new()))
            {
                depends.push("package_has_been_revoked".into());
            }
        }
        Value::Object(fields).to_string().into()
    }
}
