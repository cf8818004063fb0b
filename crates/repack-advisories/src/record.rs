//! One OSV record, and the little of it that is kept.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pep508_rs::PackageName;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::affected::{Affected, Range};
use crate::severity::Severity;

const ECOSYSTEM: &str = "PyPI";
const MAX_SUMMARY_CHARS: usize = 120;

/// The schema lets every list be `null`.
#[derive(Deserialize)]
pub(crate) struct Stored {
    id: String,
    modified: Option<Timestamp>,
    withdrawn: Option<String>,
    aliases: Option<Vec<String>>,
    summary: Option<String>,
    details: Option<String>,
    severity: Option<Vec<Score>>,
    affected: Option<Vec<StoredAffected>>,
    database_specific: Option<Value>,
}

#[derive(Deserialize)]
struct Score {
    score: String,
}

#[derive(Deserialize)]
struct StoredAffected {
    package: Option<Package>,
    severity: Option<Vec<Score>>,
    ranges: Option<Vec<Range>>,
    versions: Option<Vec<String>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl StoredAffected {
    /// A slip in a site's own record would let it match nothing. Later versions of the schema may add fields.
    fn check(&self) -> Result<(), String> {
        let mut listed = self.versions.iter().flatten();
        if let Some(bound) = listed.find(|text| text.contains(['<', '>', '=', '*'])) {
            return Err(format!(
                "`{bound}` is no single version; a range belongs under `ranges`"
            ));
        }
        let unknown = self.others.keys().find(|key| !key.ends_with("_specific"));
        match unknown.filter(|_| self.ranges.is_none() && self.versions.is_none()) {
            Some(key) => Err(format!(
                "unknown field `{key}` under `affected`, expected `ranges` or `versions`"
            )),
            None => Ok(()),
        }
    }
}

#[derive(Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

pub(crate) struct Record {
    pub id: String,
    pub aliases: Vec<String>,
    pub modified: Option<Timestamp>,
    pub summary: String,
    pub severity: Option<Severity>,
    /// Each with its project's normalized name.
    pub affected: Vec<(String, Affected)>,
}

impl Stored {
    /// `None` if it is withdrawn.
    pub fn into_record(self) -> Result<Option<Record>, String> {
        if self.withdrawn.is_some() {
            return Ok(None);
        }
        let mut scores = self.severity.unwrap_or_default();
        let mut affected = Vec::new();
        for entry in self.affected.unwrap_or_default() {
            if let Some(package) = entry
                .package
                .as_ref()
                .filter(|package| package.ecosystem.eq_ignore_ascii_case(ECOSYSTEM))
                && let Ok(project) = package.name.trim().parse::<PackageName>()
            {
                entry.check()?;
                scores.extend(entry.severity.unwrap_or_default());
                let versions = Affected::new(
                    entry.ranges.unwrap_or_default(),
                    &entry.versions.unwrap_or_default(),
                );
                affected.push((project.to_string(), versions));
            }
        }
        let word = self
            .database_specific
            .as_ref()
            .and_then(|fields| fields["severity"].as_str());
        let scores = scores.iter().map(|score| score.score.as_str()).chain(word);
        Ok(Some(Record {
            severity: scores.filter_map(Severity::of_score).max(),
            id: self.id,
            aliases: self.aliases.unwrap_or_default(),
            modified: self.modified,
            summary: one_short_line(
                &self
                    .summary
                    .filter(|text| !text.is_empty())
                    .or(self.details)
                    .unwrap_or_default(),
            ),
            affected,
        }))
    }
}

fn one_short_line(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.char_indices().nth(MAX_SUMMARY_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
