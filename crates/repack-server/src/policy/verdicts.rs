//! What a policy says of each file in one index.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use rattler_conda_types::PackageRecord;
use repack_channel::{Header, Projects};
use repack_policy::{Denial, Facts, Policy, Rule};
use repack_signing::Subject;

use super::first_seen::FirstSeen;
use super::origin::Origin;
use crate::proxy::{Checksum, NameHash, name_hash};
use crate::repodata::{self, Item, Section};

const SIDECARS_AT_ONCE: usize = 16;
/// When a sidecar that could not be had is asked for again.
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(10);

/// By a hash of the file's name, its sha256 and its sidecar's: the trusted key that has signed it, or why there is none.
pub(super) type Signatures = HashMap<NameHash, Result<Arc<str>, Arc<Denial>>>;

pub(super) struct Verdict {
    name: NameHash,
    /// Of the bytes that were judged.
    pub checksum: Option<Checksum>,
    pub denial: Option<Arc<Denial>>,
}

/// A package that is denied unless its sidecar holds a trusted signature.
struct Signed {
    verdict: usize,
    file: String,
    sha256: String,
    sidecar: String,
}

impl Signed {
    fn id(&self) -> NameHash {
        name_hash(&format!("{} {} {}", self.file, self.sha256, self.sidecar))
    }
}

#[derive(Default)]
pub(super) struct Verdicts {
    /// Sorted once the signatures are checked.
    all: Vec<Verdict>,
    signers: HashMap<NameHash, Arc<str>>,
    unchecked: Vec<Signed>,
    /// Many files share a reason.
    reasons: HashSet<Arc<Denial>>,
    /// When one of them may change, although the index does not.
    pub expiry: Option<Timestamp>,
    pub header: Header,
}

pub(super) struct Judge<'a> {
    pub policy: &'a Policy,
    pub subdir: &'a str,
    pub projects: Projects,
    /// Only a proxy's, and only with `min-age`.
    pub first_seen: Option<FirstSeen>,
    pub now: Timestamp,
}

impl Judge<'_> {
    /// All but the signatures.
    pub fn judge_all(mut self, json: impl Read) -> io::Result<Verdicts> {
        let mut verdicts = Verdicts::default();
        let header = std::cell::RefCell::new(Header::default());
        let note_relation = |kind: &str, path: &str| {
            match kind {
                "base" => header.borrow_mut().base = Some(path.to_owned()),
                "overrides" => header.borrow_mut().overrides = Some(path.to_owned()),
                _ => {}
            }
            None
        };
        repodata::copy(json, &mut io::sink(), &note_relation, &mut |item| {
            if item.section != Section::Other {
                self.judge(&item, &mut verdicts);
            }
            Ok(false)
        })?;
        self.first_seen.map(FirstSeen::save).transpose()?;
        verdicts.header = header.into_inner();
        Ok(verdicts)
    }

    fn judge(&mut self, item: &Item, verdicts: &mut Verdicts) {
        let record = match serde_json::from_str::<PackageRecord>(item.json) {
            Ok(record) => record,
            Err(_) => {
                return verdicts.add(
                    item.file,
                    None,
                    Some(Rule::Deny.denies("its entry in the index cannot be read")),
                );
            }
        };
        let checksum = record
            .sha256
            .map(Checksum::Sha256)
            .or(record.md5.map(Checksum::Md5));
        let facts = Facts {
            record: &record,
            subdir: self.subdir,
            projects: self.projects.get(item.file).map_or(&[], Vec::as_slice),
        };
        // Even a denied file is noted, since the policy may change.
        let since = self.first_seen.as_mut().map(|seen| {
            let checksum = checksum
                .map(|checksum| checksum.to_string())
                .unwrap_or_default();
            seen.of(&format!("{} {checksum}", item.file), &record)
        });
        let mut denial = self.policy.denial(facts);
        if denial.is_none()
            && let Some((too_new, end)) =
                since.and_then(|since| self.policy.age_denial(facts, since, self.now))
        {
            verdicts.expire_at(end);
            denial = Some(too_new);
        }
        if denial.is_none() && self.policy.applies(Rule::SignedBy, facts) {
            denial = self
                .policy
                .signer(
                    Subject {
                        file: item.file,
                        sha256: "",
                    },
                    None,
                )
                .err();
            verdicts
                .unchecked
                .extend(
                    record
                        .sha256
                        .zip(record.attestations_sha256)
                        .map(|(sha256, sidecar)| Signed {
                            verdict: verdicts.all.len(),
                            file: item.file.to_owned(),
                            sha256: hex::encode(sha256),
                            sidecar: hex::encode(sidecar),
                        }),
                );
        }
        verdicts.add(item.file, checksum, denial);
    }
}

impl Verdicts {
    fn add(&mut self, file: &str, checksum: Option<Checksum>, denial: Option<Denial>) {
        let denial = denial.map(|denial| {
            let shared = self
                .reasons
                .get(&denial)
                .cloned()
                .unwrap_or_else(|| Arc::new(denial));
            self.reasons.insert(shared.clone());
            shared
        });
        self.all.push(Verdict {
            name: name_hash(file),
            checksum,
            denial,
        });
    }

    fn expire_at(&mut self, time: Timestamp) {
        self.expiry = Some(self.expiry.map_or(time, |earlier| earlier.min(time)));
    }

    /// `known` spares fetching and checking a sidecar again, and afterwards has just this index's.
    pub async fn check_signatures(
        mut self,
        policy: &Policy,
        origin: Origin<'_>,
        subdir: &str,
        known: &mut Signatures,
    ) -> Self {
        let before = std::mem::take(known);
        let check = async |signed: Signed| {
            if let Some(outcome) = before.get(&signed.id()) {
                return (signed, Some(outcome.clone()));
            }
            let attestations = origin
                .attestations(&format!("{subdir}/{}", signed.file), &signed.sidecar)
                .await;
            let subject = Subject {
                file: &signed.file,
                sha256: &signed.sha256,
            };
            let signer =
                attestations.map(|attestations| policy.signer(subject, Some(&attestations)));
            let outcome =
                signer.map(|signer| signer.map(|key| key.to_string().into()).map_err(Arc::new));
            (signed, outcome)
        };
        let mut checks = stream::iter(std::mem::take(&mut self.unchecked))
            .map(check)
            .buffer_unordered(SIDECARS_AT_ONCE);
        while let Some((signed, outcome)) = checks.next().await {
            let verdict = &mut self.all[signed.verdict];
            let Some(outcome) = outcome else {
                verdict.denial = Some(Arc::new(
                    Rule::SignedBy.denies("its signatures cannot be read"),
                ));
                self.expire_at(Timestamp::now() + RETRY_AFTER);
                continue;
            };
            verdict.denial = outcome.clone().err();
            self.signers
                .extend(outcome.clone().map(|signer| (verdict.name, signer)));
            known.insert(signed.id(), outcome);
        }
        // Of a file that is listed twice, the denial counts.
        self.all
            .sort_unstable_by_key(|verdict| (verdict.name, verdict.denial.is_none()));
        self.all.dedup_by_key(|verdict| verdict.name);
        self.all.shrink_to_fit();
        self.reasons = HashSet::new();
        self
    }

    /// `None` if the index does not list it.
    pub fn of(&self, file: &str) -> Option<&Verdict> {
        let position = self
            .all
            .binary_search_by_key(&name_hash(file), |verdict| verdict.name);
        position.ok().map(|position| &self.all[position])
    }

    pub fn denies(&self, file: &str) -> bool {
        self.of(file)
            .is_some_and(|verdict| verdict.denial.is_some())
    }

    pub fn signer_of(&self, file: &str) -> Option<&str> {
        self.signers.get(&name_hash(file)).map(|signer| &**signer)
    }
}
