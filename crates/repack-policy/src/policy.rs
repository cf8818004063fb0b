//! A policy's rules, and the exceptions from them.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use rattler_conda_types::PackageRecord;
use repack_advisories::{Advisories, Advisory, Finding, Severity};
use repack_channel::STACK_MARK;
use repack_error::Hint;
use repack_package::Project;
use repack_signing::{Attestations, PublicKey, Subject, Unverified};

use crate::file::{self, Age, Exception, Parsed, Scope, Stored, Unrated};
use crate::identity;
use crate::licenses::{self, DeniedLicense};
use crate::pattern::Pattern;
use crate::rule::{Denial, Rule};

/// A reason names no more.
const SHOWN_ADVISORIES: usize = 3;

pub struct Policy {
    denied: Vec<Pattern>,
    licenses: Vec<DeniedLicense>,
    advisories: Option<Advisories>,
    lowest_severity: Severity,
    unrated: Unrated,
    signers: Vec<PublicKey>,
    min_age: Option<Age>,
    exceptions: Vec<Exception>,
}

/// What is known of one package.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub record: &'a PackageRecord,
    pub subdir: &'a str,
    /// As its files show them, if they were looked at.
    pub projects: &'a [Project],
}

impl Facts<'_> {
    fn is_stack(&self) -> bool {
        self.record.build.as_str().contains(STACK_MARK)
    }

    /// A stack has none of its own: its members are judged one by one.
    fn own_projects(&self) -> Vec<Project> {
        match self.projects {
            _ if self.is_stack() => Vec::new(),
            [] => identity::presumed(self.record),
            known => known.to_vec(),
        }
    }
}

fn values<T>(parsed: Vec<Parsed<T>>) -> Vec<T> {
    parsed.into_iter().map(|Parsed(value)| value).collect()
}

fn lifts<'a>(mut exceptions: impl Iterator<Item = &'a Exception>, rule: Rule) -> bool {
    exceptions.any(|exception| {
        exception.covers(|scope| matches!(scope, Scope::Rule(lifted) if *lifted == rule))
    })
}

impl Policy {
    /// With the advisories and the keys that it names, from its own folder.
    pub fn read(path: &Path) -> io::Result<Self> {
        let stored = Stored::read(path)?;
        let beside = |named: &Path| path.with_file_name("").join(named);
        let in_rule = |rule: Rule| {
            move |error: io::Error| {
                let hint = error
                    .hint()
                    .unwrap_or("a path starts from the policy's folder".into());
                file::unusable(path, format!("{}: {error}", rule.key()), &hint)
            }
        };
        let mut signers = Vec::new();
        for key in stored.signed_by.iter().flatten() {
            signers.extend(PublicKey::read_all(&beside(key)).map_err(in_rule(Rule::SignedBy))?);
        }
        let rule = stored.advisories.as_ref();
        let advisories = match rule.map(|rule| &rule.from) {
            Some(from) if from.to_string_lossy().contains("://") => {
                return Err(file::unusable(
                    path,
                    "advisories: `from` is a URL",
                    "download the file, and give its path",
                ));
            }
            Some(from) => Some(
                Advisories::read(&beside(from), &beside(from).display().to_string())
                    .map_err(in_rule(Rule::Advisories))?,
            ),
            None => None,
        };
        Ok(Self {
            denied: values(stored.deny),
            licenses: stored
                .licenses
                .map_or(Vec::new(), |licenses| values(licenses.deny)),
            advisories,
            lowest_severity: rule.and_then(|rule| rule.severity).unwrap_or(Severity::Low),
            unrated: rule.map(|rule| rule.unrated).unwrap_or_default(),
            signers,
            min_age: stored.min_age.map(|Parsed(age)| age),
            exceptions: stored.except,
        })
    }

    pub fn has(&self, rule: Rule) -> bool {
        match rule {
            Rule::Deny => !self.denied.is_empty(),
            Rule::Licenses => !self.licenses.is_empty(),
            Rule::Advisories => self.advisories.is_some(),
            Rule::SignedBy => !self.signers.is_empty(),
            Rule::MinAge => self.min_age.is_some(),
        }
    }

    /// Only a package's own name counts, since any package can have another's metadata folder.
    fn exceptions(&self, facts: Facts) -> impl Iterator<Item = &Exception> {
        self.exceptions
            .iter()
            .filter(move |exception| exception.spec.0.matches(facts.record, facts.subdir))
    }

    pub fn exception_reasons(&self, facts: Facts) -> Vec<String> {
        self.exceptions(facts)
            .map(|exception| exception.reason.0.0.clone())
            .collect()
    }

    pub fn applies(&self, rule: Rule, facts: Facts) -> bool {
        self.has(rule) && !lifts(self.exceptions(facts), rule)
    }

    /// The specs under `deny`.
    pub fn denied_specs(&self) -> impl Iterator<Item = &str> {
        self.denied.iter().map(|pattern| pattern.text.as_str())
    }

    /// Those of [`Policy::denied_specs`] that match the package, whatever the exceptions.
    pub fn matching_specs(&self, facts: Facts) -> impl Iterator<Item = &str> {
        let projects = facts.own_projects();
        let matching = self
            .denied
            .iter()
            .filter(move |pattern| pattern.covers(facts.record, facts.subdir, &projects));
        matching.map(|pattern| pattern.text.as_str())
    }

    /// By every rule but those about its signature and its age.
    pub fn denial(&self, facts: Facts) -> Option<Denial> {
        let exceptions = Vec::from_iter(self.exceptions(facts));
        self.own_denial(facts, &exceptions).or_else(|| {
            facts
                .is_stack()
                .then(|| self.member_denial(facts, &exceptions))?
        })
    }

    /// No other check sees the packages that a stack pins in other channels.
    fn member_denial(&self, stack: Facts, of_stack: &[&Exception]) -> Option<Denial> {
        let members = identity::foreign_members(stack.record, stack.projects);
        members.iter().find_map(|(record, projects)| {
            let member = Facts {
                record,
                projects,
                ..stack
            };
            let exceptions =
                Vec::from_iter(self.exceptions(member).chain(of_stack.iter().copied()));
            let Denial { rule, reason } = self.own_denial(member, &exceptions)?;
            Some(rule.denies(format!(
                "it pins {} {}, which is denied: {reason}",
                record.name.as_normalized(),
                record.version
            )))
        })
    }

    fn own_denial(&self, facts: Facts, exceptions: &[&Exception]) -> Option<Denial> {
        let applies = |rule| self.has(rule) && !lifts(exceptions.iter().copied(), rule);
        if applies(Rule::Deny)
            && let Some(spec) = self.matching_specs(facts).next()
        {
            return Some(Rule::Deny.denies(format!("it matches `{spec}`")));
        }
        if applies(Rule::Licenses)
            && let Some(license) = &facts.record.license
            && let Some(denied) = licenses::unavoidable(license, &self.licenses)
        {
            return Some(Rule::Licenses.denies(format!(
                "its licence is `{license}`, and `{}` is denied",
                denied.text
            )));
        }
        applies(Rule::Advisories).then(|| self.advisory_denial(facts, exceptions))?
    }

    /// Of any severity.
    pub fn findings<'a>(&'a self, project: &Project) -> Vec<Finding<'a>> {
        match self.advisories.as_ref().zip(project.parsed_version()) {
            Some((advisories, version)) => advisories.affecting(&project.name, &version).collect(),
            None => Vec::new(),
        }
    }

    fn advisory_denial(&self, facts: Facts, exceptions: &[&Exception]) -> Option<Denial> {
        let counts = |advisory: &Advisory| {
            advisory
                .severity
                .map_or(self.unrated == Unrated::Deny, |severity| {
                    severity >= self.lowest_severity
                })
                && !exceptions.iter().any(|exception| {
                    exception.covers(
                        |scope| matches!(scope, Scope::Advisory(id) if advisory.is_called(id)),
                    )
                })
        };
        facts.own_projects().iter().find_map(|project| {
            let mut findings = self.findings(project);
            findings.retain(|finding| counts(finding.advisory));
            findings.sort_by_key(|finding| std::cmp::Reverse(finding.advisory.severity));
            let mut shown = Vec::from_iter(
                findings
                    .iter()
                    .take(SHOWN_ADVISORIES)
                    .map(Finding::to_string),
            );
            if findings.len() > SHOWN_ADVISORIES {
                shown.push(format!("{} more", findings.len() - SHOWN_ADVISORIES));
            }
            (!shown.is_empty()).then(|| {
                Rule::Advisories.denies(format!(
                    "{} {} has {}",
                    project.name,
                    project.version,
                    shown.join(", ")
                ))
            })
        })
    }

    pub(crate) fn signers(&self) -> &[PublicKey] {
        &self.signers
    }

    /// The trusted key that has signed the package.
    pub fn signer(
        &self,
        subject: Subject,
        attestations: Option<&Attestations>,
    ) -> Result<&PublicKey, Denial> {
        let signer = attestations
            .ok_or(Unverified::Unsigned)
            .and_then(|attestations| attestations.verify(subject, &self.signers));
        signer.map_err(|cause| Rule::SignedBy.denies(cause))
    }

    /// For a package that is known `since` then and is too new `now`, with the time at which that ends.
    pub fn age_denial(
        &self,
        facts: Facts,
        since: Timestamp,
        now: Timestamp,
    ) -> Option<(Denial, Timestamp)> {
        let age = self.min_age.as_ref()?;
        let end = since.saturating_add(age.duration).unwrap_or(Timestamp::MAX);
        (now < end && self.applies(Rule::MinAge, facts)).then(|| {
            let reason = format!(
                "it is newer than {}, and is served from {}",
                age.text,
                end.strftime("%Y-%m-%d %H:%M:%S UTC")
            );
            (Rule::MinAge.denies(reason), end)
        })
    }
}
