//! One name's entry in `channeldata.json`.

use std::collections::{BTreeMap, BTreeSet};

use super::installation::Installation;
use super::listed::Listed;
use super::record::Record;

pub(super) struct Summary<'a> {
    /// Gives the name's version and description.
    pub newest: &'a Record,
    pub subdirs: BTreeSet<&'a str>,
    /// Of any of its packages.
    pub installation: Installation,
    /// The latest build's, in Unix seconds.
    pub timestamp: i64,
    /// As JSON, for each version that has any.
    pub run_exports: BTreeMap<&'a str, &'a str>,
}

impl<'a> Summary<'a> {
    /// `None` if every package of the name is yanked or revoked.
    pub fn of(packages: &[&'a Listed]) -> Option<Self> {
        let live = packages.iter().filter(|package| package.is_live());
        let newest = live.clone().max_by_key(|package| package.recency())?;
        let mut summary = Self {
            newest: newest.record,
            subdirs: BTreeSet::new(),
            installation: Installation::default(),
            timestamp: 0,
            run_exports: BTreeMap::new(),
        };
        for package in live {
            let record = package.record;
            summary.subdirs.insert(package.subdir);
            summary.installation = summary.installation.or(record.installation);
            summary.timestamp = summary.timestamp.max(record.timestamp.unwrap_or(0) / 1000);
            if package.run_exports != "{}" {
                summary
                    .run_exports
                    .insert(&record.version, &package.run_exports);
            }
        }
        Some(summary)
    }
}
