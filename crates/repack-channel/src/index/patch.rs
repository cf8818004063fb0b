//! The corrections of one package's entry.

use std::collections::BTreeSet;

use rattler_conda_types::PackageRecord;
use rattler_conda_types::package::RunExportsJson;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::{Fields, parse_fields};
use crate::entry::parse_spec;
use crate::error::{Error, Result};

/// They say which file an entry is for.
const IDENTITY: [&str; 6] = ["name", "version", "build", "size", "md5", "sha256"];

/// Other keys are allowed, so one that is mistyped would be ignored, and the correction with it.
pub(super) fn refuse_slip(key: &str, known: &[&str]) -> Result<(), String> {
    let is_meant = |known: &&&str| (1..=2).contains(&strsim::damerau_levenshtein(key, known));
    match known
        .iter()
        .find(is_meant)
        .filter(|_| !known.contains(&key))
    {
        Some(meant) => Err(format!("`{key}` means nothing to clients; write `{meant}`")),
        None => Ok(()),
    }
}

/// The dependencies to list a package with. `None` leaves the package's own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Corrections {
    pub depends: Option<Vec<String>>,
    pub constrains: Option<Vec<String>>,
}

impl From<&PackageRecord> for Corrections {
    fn from(record: &PackageRecord) -> Self {
        Self {
            depends: Some(record.depends.clone()),
            constrains: Some(record.constrains.clone()),
        }
    }
}

impl Corrections {
    /// Whether they would leave `record` as it is.
    pub fn agree_with(&self, record: &PackageRecord) -> bool {
        let agree = |specs: &Option<Vec<String>>, own: &Vec<String>| {
            specs
                .as_ref()
                .is_none_or(|specs| !differ(specs, Some(own.clone())))
        };
        agree(&self.depends, &record.depends) && agree(&self.constrains, &record.constrains)
    }

    /// The lists that differ, in more than their order, from those in the repodata entry `fields`.
    pub(crate) fn differing_from(self, fields: &str) -> Patch {
        let own: Self = serde_json::from_str(fields).unwrap_or_default();
        let mut patch = Patch::default();
        for (field, specs, own) in [
            ("depends", self.depends, own.depends),
            ("constrains", self.constrains, own.constrains),
        ] {
            if let Some(specs) = specs.filter(|specs| differ(specs, own)) {
                patch.0.insert(field.into(), specs.into());
            }
        }
        patch
    }
}

fn differ(specs: &[String], own: Option<Vec<String>>) -> bool {
    BTreeSet::from_iter(specs) != BTreeSet::from_iter(&own.unwrap_or_default())
}

/// The new fields of one package's entry, and its `run_exports`. A null deletes a field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Patch(pub(super) Fields);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entry `fields`, corrected.
    pub(crate) fn applied_to(&self, fields: &str) -> serde_json::Result<PackageRecord> {
        let mut entry = parse_fields(fields);
        entry.extend(self.0.clone());
        entry.retain(|_, value| !value.is_null());
        serde_json::from_value(entry.into())
    }

    /// For corrections that a client sends.
    pub(crate) fn check(&self, key: &str) -> Result<()> {
        let is_fixed = |field: &&String| {
            IDENTITY.contains(&field.as_str())
                || ["subdir", "attestations_sha256"].contains(&field.as_str())
        };
        if let Some(field) = self.0.keys().find(is_fixed) {
            return Err(Error::bad_package(
                key,
                format!("its `{field}` cannot be corrected"),
            ));
        }
        self.check_values().map_err(|cause| {
            Error::bad_package(key, format!("its corrections are unusable: {cause}"))
        })
    }

    /// Clients refuse a whole index for one entry that they cannot read.
    pub(super) fn check_values(&self) -> Result<(), String> {
        let least = parse_fields(r#"{"name":"a","version":"1","build":"0","build_number":0}"#);
        for (field, value) in &self.0 {
            refuse_slip(
                field,
                &["depends", "constrains", "track_features", "run_exports"],
            )?;
            let unusable = |cause: &dyn std::fmt::Display| format!("`{field}`: {cause}");
            if field == "run_exports" {
                Option::<RunExportsJson>::deserialize(value).map_err(|error| unusable(&error))?;
                continue;
            }
            let mut entry = least.clone();
            match value {
                Value::Null => entry.remove(field),
                _ => entry.insert(field.clone(), value.clone()),
            };
            let record: PackageRecord =
                serde_json::from_value(entry.into()).map_err(|error| unusable(&error))?;
            for spec in record.depends.iter().chain(&record.constrains) {
                parse_spec(spec).map_err(|error| unusable(&format!("`{spec}`: {error}")))?;
            }
        }
        Ok(())
    }

    /// The first field by which it would make the entry `fields` that of another file.
    pub(super) fn changed_identity(&self, fields: &str) -> Option<&'static str> {
        IDENTITY.into_iter().find(|field| {
            let new = self.0.get(*field);
            new.is_some() && new != parse_fields(fields).get(*field)
        })
    }

    /// For people: what it changes in a package that has the corrections `old`, and with them the entry `record`.
    pub(crate) fn changes(&self, old: &Self, record: &PackageRecord) -> Vec<String> {
        let entry = serde_json::json!(record);
        let mut changes = Vec::new();
        for (field, new) in &self.0 {
            let old = old.0.get(field).unwrap_or(&entry[field]);
            let lists = [old, new].map(|list| Option::<BTreeSet<String>>::deserialize(list).ok());
            if let [Some(old), Some(new)] = lists {
                let [old, new] = [old, new].map(Option::unwrap_or_default);
                for (verb, specs) in [("loses", &old - &new), ("gains", &new - &old)] {
                    if !specs.is_empty() {
                        let specs = Vec::from_iter(specs).join("`, `");
                        changes.push(format!("{field} {verb} `{specs}`"));
                    }
                }
            } else if old != new {
                changes.push(format!("{field} goes from {old} to {new}"));
            }
        }
        changes
    }
}
