//! A hosted channel's pages, with what its policy says of each package.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use repack_channel::{Channel, Entry, Review};
use repack_package::Project;
use repack_policy::{Facts, Policy, Rule};
use tokio::task::block_in_place;

use super::judged::Judged;
use crate::refusal::Refusal;

/// The cache then starts empty again.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// Each page takes a look at the whole channel, so they are made one at a time and kept.
#[derive(Default)]
pub(super) struct Pages {
    /// Of all that they are made from.
    version: String,
    by_key: HashMap<String, Bytes>,
}

/// By subdir: the live index, and then any unpatched one.
pub(super) type JudgedSubdirs = BTreeMap<String, Vec<Arc<Judged>>>;

fn review(policy: &Policy, subdirs: &JudgedSubdirs, entry: &Entry, projects: &[Project]) -> Review {
    let mut indexes = subdirs
        .get(entry.subdir())
        .into_iter()
        .flatten()
        .map(|judged| &judged.verdicts);
    let verdicts = indexes.find(|verdicts| verdicts.of(entry.file()).is_some());
    let findings = projects.iter().flat_map(|project| {
        let findings = policy.findings(project).into_iter();
        findings.map(|finding| {
            format!(
                "{} {}: {finding} {}",
                project.name, project.version, finding.advisory.summary
            )
        })
    });
    Review {
        denial: verdicts
            .and_then(|verdicts| Some(verdicts.of(entry.file())?.denial.as_ref()?.to_string())),
        signer: verdicts
            .and_then(|verdicts| verdicts.signer_of(entry.file()))
            .map(str::to_owned),
        advisories: (policy.has(Rule::Advisories) && !projects.is_empty())
            .then(|| findings.collect()),
        exceptions: policy.exception_reasons(Facts {
            record: &entry.record,
            subdir: entry.subdir(),
            projects,
        }),
    }
}

impl Pages {
    /// `None` if that is none of repack's pages.
    pub fn get(
        &mut self,
        channel: &Channel,
        key: &str,
        policy: &Policy,
        subdirs: &JudgedSubdirs,
    ) -> Result<Option<Bytes>, Refusal> {
        let version = String::from_iter(subdirs.values().flatten().map(|judged| judged.version()));
        if version != self.version
            || self.by_key.values().map(Bytes::len).sum::<usize>() > MAX_CACHED_BYTES
        {
            *self = Self {
                version,
                by_key: HashMap::new(),
            };
        }
        if !self.by_key.contains_key(key) {
            let page = block_in_place(|| {
                channel.reviewed_page(key, &|entry, projects| {
                    review(policy, subdirs, entry, projects)
                })
            })?;
            self.by_key
                .extend(page.map(|page| (key.to_owned(), page.into())));
        }
        Ok(self.by_key.get(key).cloned())
    }
}
