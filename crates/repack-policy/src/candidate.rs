//! A package that is about to enter a channel.

use std::collections::BTreeMap;

use repack_channel::{Entry, IndexReader, Package, Result};
use repack_package::Project;
use repack_signing::{Attestations, KeyId, Subject, Unverified};

use crate::policy::{Facts, Policy};
use crate::rule::{Denial, Rule};

pub struct Candidate {
    pub entry: Entry,
    pub projects: Vec<Project>,
    pub signature: Signature,
}

pub enum Signature {
    Attached(Option<Attestations>),
    /// It is yet to be built, and will be signed with that key.
    Planned(Option<KeyId>),
    /// It stays in another channel.
    NotNeeded,
}

impl Candidate {
    pub fn of_package(package: &Package) -> Result<Self> {
        Ok(Self {
            entry: package.entry()?,
            projects: package.projects().to_vec(),
            signature: Signature::Attached(package.attestations().cloned()),
        })
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts {
            record: &self.entry.record,
            subdir: self.entry.subdir(),
            projects: &self.projects,
        }
    }
}

impl Policy {
    /// The `entries` of `channel`, with as much as the rules need to know.
    pub fn candidates<'a>(
        &self,
        channel: &IndexReader,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Vec<Candidate>> {
        let mut by_subdir = BTreeMap::new();
        let mut candidates = Vec::new();
        for entry in entries {
            if !by_subdir.contains_key(entry.subdir()) {
                by_subdir.insert(
                    entry.subdir(),
                    channel.projects(entry.subdir())?.unwrap_or_default(),
                );
            }
            candidates.push(Candidate {
                entry: entry.clone(),
                projects: by_subdir[entry.subdir()]
                    .get(entry.file())
                    .cloned()
                    .unwrap_or_default(),
                signature: match self.has(Rule::SignedBy) {
                    true => Signature::Attached(channel.attestations(entry)?),
                    false => Signature::NotNeeded,
                },
            });
        }
        Ok(candidates)
    }

    /// By every rule but `min-age`, which only a proxy can apply.
    pub fn judge(&self, candidate: &Candidate) -> Option<Denial> {
        let facts = candidate.facts();
        let unsigned = || match &candidate.signature {
            Signature::Attached(attestations) => {
                let sha256 = &candidate.entry.sha256().unwrap_or_default();
                self.signer(
                    Subject {
                        file: candidate.entry.file(),
                        sha256,
                    },
                    attestations.as_ref(),
                )
                .err()
            }
            Signature::Planned(None) => {
                Some(Rule::SignedBy.denies("it would not be signed; pass --sign-key"))
            }
            Signature::Planned(Some(id)) if !self.signers().iter().any(|key| key.id == *id) => {
                Some(Rule::SignedBy.denies(Unverified::OtherSigner(format!("key {id}"))))
            }
            Signature::Planned(Some(_)) | Signature::NotNeeded => None,
        };
        self.denial(facts)
            .or_else(|| self.applies(Rule::SignedBy, facts).then(unsigned)?)
    }
}
