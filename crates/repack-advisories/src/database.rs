//! All the records, with those of one vulnerability merged.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::{fmt, io};

use jiff::Timestamp;
use pep440_rs::Version;
use petgraph::unionfind::UnionFind;
use serde::Serialize;

use crate::affected::Affected;
use crate::files;
use crate::record::Record;
use crate::severity::Severity;

/// One vulnerability, which several databases may describe.
#[derive(Debug, Serialize)]
pub struct Advisory {
    pub id: String,
    pub aliases: BTreeSet<String>,
    /// The highest that any record gives. Many give none.
    pub severity: Option<Severity>,
    pub summary: String,
}

impl Advisory {
    pub fn is_called(&self, name: &str) -> bool {
        self.aliases
            .iter()
            .chain([&self.id])
            .any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Its severity, for people.
    pub fn rating(&self) -> String {
        self.severity
            .map_or("unrated".into(), |severity| severity.to_string())
    }
}

pub struct Finding<'a> {
    pub advisory: &'a Advisory,
    /// The first later version that is known to be free of it.
    pub fixed: Option<&'a Version>,
}

impl fmt::Display for Finding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { advisory, fixed } = self;
        match fixed {
            Some(version) => write!(
                f,
                "{} ({}; fixed in {version})",
                advisory.id,
                advisory.rating()
            ),
            None => write!(
                f,
                "{} ({}; no fix is known)",
                advisory.id,
                advisory.rating()
            ),
        }
    }
}

pub struct Advisories {
    all: Vec<Advisory>,
    /// By normalized name, and then by position among `all`.
    by_project: HashMap<String, BTreeMap<usize, Vec<Affected>>>,
    /// The records that name no version of a PyPI project.
    pub passed_over: usize,
    /// When a record last changed.
    pub newest: Option<Timestamp>,
}

/// For each record, a number that it shares with its aliases' records.
fn alias_groups(records: &[Record]) -> Vec<usize> {
    let mut groups = UnionFind::new(records.len());
    let mut first_with = HashMap::new();
    for (position, record) in records.iter().enumerate() {
        for name in record.aliases.iter().chain([&record.id]) {
            groups.union(position, *first_with.entry(name).or_insert(position));
        }
    }
    groups.into_labeling()
}

impl Advisories {
    /// From a zip file, a folder or one record. `shown` is what the user has called `path`.
    pub fn read(path: &Path, shown: &str) -> io::Result<Self> {
        let mut records = files::read(path, shown)?;
        let has_no_version = |record: &&Record| {
            record
                .affected
                .iter()
                .all(|(_, versions)| versions.is_empty())
        };
        let passed_over = records.iter().filter(has_no_version).count();
        if passed_over == records.len() {
            return Err(files::unusable(
                shown,
                "it has no advisory for a PyPI project",
                files::WHERE_FROM,
            ));
        }
        records.retain(|record| !record.affected.is_empty());
        records.sort_by(|a, b| a.id.cmp(&b.id));
        let mut advisories = Self {
            all: Vec::new(),
            by_project: HashMap::new(),
            passed_over,
            newest: records.iter().filter_map(|record| record.modified).max(),
        };
        let mut positions = HashMap::new();
        for (group, record) in alias_groups(&records).into_iter().zip(records) {
            let position = *positions.entry(group).or_insert_with(|| {
                advisories.all.push(Advisory {
                    id: record.id.clone(),
                    aliases: BTreeSet::new(),
                    severity: None,
                    summary: record.summary,
                });
                advisories.all.len() - 1
            });
            let advisory = &mut advisories.all[position];
            advisory.severity = advisory.severity.max(record.severity);
            let names = record.aliases.into_iter().chain([record.id]);
            advisory
                .aliases
                .extend(names.filter(|name| *name != advisory.id));
            for (project, affected) in record.affected {
                advisories
                    .by_project
                    .entry(project)
                    .or_default()
                    .entry(position)
                    .or_default()
                    .push(affected);
            }
        }
        Ok(advisories)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// In the order of their ids. `project` is normalized.
    pub fn affecting(&self, project: &str, version: &Version) -> impl Iterator<Item = Finding<'_>> {
        let known = self.by_project.get(project).into_iter().flatten();
        known.filter_map(move |(position, records)| {
            let affects =
                |version: &Version| records.iter().any(|affected| affected.contains(version));
            affects(version).then(|| Finding {
                advisory: &self.all[*position],
                fixed: records
                    .iter()
                    .flat_map(Affected::fixes)
                    .filter(|fix| *fix > version && !affects(fix))
                    .min(),
            })
        })
    }
}
