//! A package as the index shows it: its record, with patches and yanks applied.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use rattler_conda_types::Version;
use serde::Serialize;
use serde_json::Value;

use super::contents::Contents;
use super::fields::parse_fields;
use super::origin::Origin;
use super::record::Record;
use super::sidecars::ListedSidecar;
use crate::history::Event;
use crate::variant::STACK_MARK;

pub(super) struct Listed<'a> {
    pub subdir: &'a str,
    pub file: &'a str,
    pub record: &'a Record,
    /// Its repodata entry.
    pub unpatched_fields: Cow<'a, str>,
    /// The same, patched.
    pub fields: Cow<'a, str>,
    /// As JSON, patched.
    pub run_exports: Cow<'a, str>,
    pub sidecar: Option<&'a ListedSidecar>,
    pub arrival: Option<&'a Event>,
    /// Whether it is hidden from solves.
    pub is_removed: bool,
    /// Whether it is listed with a dependency that nothing meets.
    pub is_revoked: bool,
    /// Only for the pages of a server that has a policy.
    pub review: Option<Box<Review>>,
    /// Worked out on first need.
    pub recency: OnceLock<Recency>,
}

/// What a server's policy says of a package.
#[derive(Default, Serialize)]
pub struct Review {
    /// The rule and the reason.
    pub denial: Option<String>,
    /// The trusted key whose signature has been checked.
    pub signer: Option<String>,
    /// `None` if it was not compared with any.
    pub advisories: Option<Vec<String>>,
    /// The reasons of the exceptions that name it.
    pub exceptions: Vec<String>,
}

/// Greater for newer packages.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Recency {
    pub version: Option<Version>,
    /// A solver takes a build with a tracked feature, such as a slim one, only when it must.
    pub is_untracked: bool,
    build_number: u64,
    timestamp: Option<i64>,
}

impl Listed<'_> {
    pub fn is_conda(&self) -> bool {
        self.file.ends_with(".conda")
    }

    /// The two keys that it has under `v3`.
    pub fn extension_and_stem(&self) -> (&'static str, &str) {
        let extension = if self.is_conda() { "conda" } else { "tar.bz2" };
        (
            extension,
            &self.file[..self.file.len() - extension.len() - 1],
        )
    }

    pub fn is_live(&self) -> bool {
        !self.is_removed && !self.is_revoked && !self.is_denied()
    }

    pub fn is_denied(&self) -> bool {
        self.review
            .as_ref()
            .is_some_and(|review| review.denial.is_some())
    }

    pub fn build(&self) -> &str {
        let (_, stem) = self.extension_and_stem();
        stem.rsplit('-').next().unwrap_or_default()
    }

    pub fn is_stack(&self) -> bool {
        self.build().contains(STACK_MARK)
    }

    /// Without the cost of parsing its origin, in whose texts a quote is escaped.
    pub fn has_lock_file(&self) -> bool {
        self.record.origin.contains(r#","lock_file":"#)
    }

    /// `None` if another tool built it.
    pub fn origin(&self) -> Option<Origin> {
        serde_json::from_str(&self.record.origin).unwrap_or_default()
    }

    /// `None` if its binaries could not be read.
    pub fn contents(&self) -> Option<Contents> {
        serde_json::from_str(&self.record.contents).unwrap_or_default()
    }

    pub fn recency(&self) -> &Recency {
        self.recency.get_or_init(|| Recency {
            version: self.record.version.parse().ok(),
            is_untracked: !tracks_a_feature(&self.fields),
            build_number: self.record.build_number,
            timestamp: self.record.timestamp,
        })
    }
}

/// Of a repodata entry. Its field is a text or a list, and some tools write an empty one.
fn tracks_a_feature(fields: &str) -> bool {
    // This spares parsing nearly every entry.
    if !fields.contains(r#""track_features":"#) {
        return false;
    }
    let names_one = |value: &Value| {
        let names = value.as_str().unwrap_or_default();
        !names.trim_matches([',', ' ']).is_empty()
    };
    let fields = parse_fields(fields);
    match fields.get("track_features") {
        Some(Value::Array(features)) => features.iter().any(names_one),
        other => other.is_some_and(names_one),
    }
}

pub(super) type ByName<'a> = BTreeMap<&'a str, Vec<&'a Listed<'a>>>;

pub(super) fn by_name<'a>(packages: impl IntoIterator<Item = &'a Listed<'a>>) -> ByName<'a> {
    let mut groups = ByName::new();
    // The packages of one name mostly follow each other.
    let packages = Vec::from_iter(packages);
    for run in packages.chunk_by(|a, b| a.record.name == b.record.name) {
        groups.entry(&run[0].record.name).or_default().extend(run);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_field_tracks_no_feature() {
        for (fields, expected) in [
            (r#"{"track_features":"slim"}"#, true),
            (r#"{"track_features":["slim"]}"#, true),
            (r#"{"track_features":""}"#, false),
            (r#"{"track_features":" "}"#, false),
            (r#"{"track_features":[]}"#, false),
            (r#"{"track_features":null}"#, false),
            ("{}", false),
        ] {
            assert_eq!(tracks_a_feature(fields), expected, "{fields}");
        }
    }
}
