//! The advisories that affect a channel's packages.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use repack_advisories::{Advisories, Advisory};
use repack_channel::{Entry, pins};
use repack_package::Project;
use serde::Serialize;

use crate::identity;

/// Serialized, it is the JSON that other programs read.
#[derive(Serialize)]
pub struct Scan<'a> {
    /// The most severe first.
    pub findings: Vec<Vulnerability<'a>>,
    pub scanned: usize,
    /// The packages of which no project is known. A stack's member in another channel is named by its pin.
    pub unmatched: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Vulnerability<'a> {
    #[serde(flatten)]
    pub advisory: &'a Advisory,
    pub affected: Vec<AffectedRelease<'a>>,
}

#[derive(Serialize)]
pub struct AffectedRelease<'a> {
    pub project: String,
    pub version: String,
    pub fixed: Option<String>,
    /// The keys of its packages. None, if a stack takes it from another channel.
    pub packages: BTreeSet<&'a str>,
    pub stacks: BTreeSet<&'a str>,
}

/// What holds one release.
#[derive(Default)]
struct Holders<'a> {
    packages: BTreeSet<&'a str>,
    stacks: BTreeSet<&'a str>,
}

struct Channel<'a> {
    /// By name, version and build.
    builds: HashMap<(&'a str, String, &'a str), Vec<&'a Entry>>,
    known: &'a HashMap<String, Vec<Project>>,
}

impl<'a> Channel<'a> {
    fn projects(&self, entry: &Entry) -> Vec<Project> {
        let known = self.known.get(&entry.key).cloned();
        let mut projects = known.unwrap_or_else(|| identity::declared(&entry.record));
        projects.retain(|project| project.parsed_version().is_some());
        projects
    }

    /// Those of its pins that the channel has, and the others whose project its lock file does not name.
    fn members(&self, stack: &'a Entry) -> (Vec<&'a Entry>, Vec<String>) {
        let locked =
            BTreeSet::from_iter(self.projects(stack).into_iter().map(|project| project.name));
        let (mut here, mut unknown) = (Vec::new(), Vec::new());
        for (name, (version, build)) in pins(&stack.record.depends) {
            let builds = self
                .builds
                .get(&(name, version.to_owned(), build))
                .into_iter()
                .flatten();
            let builds = Vec::from_iter(
                builds.filter(|entry| [stack.subdir(), "noarch"].contains(&entry.subdir())),
            );
            if builds.is_empty()
                && !identity::by_name(name, version)
                    .is_some_and(|project| locked.contains(&project.name))
            {
                unknown.push(format!("{name} {version} {build}"));
            }
            here.extend(builds);
        }
        (here, unknown)
    }
}

impl<'a> Scan<'a> {
    /// Of the `entries` that are wanted, with all that the stacks among them contain. `known` has projects by key.
    pub fn new(
        entries: &'a [Entry],
        is_wanted: impl Fn(&Entry) -> bool,
        known: &'a HashMap<String, Vec<Project>>,
        advisories: &'a Advisories,
    ) -> Self {
        let mut channel = Channel {
            builds: HashMap::new(),
            known,
        };
        for entry in entries {
            let build = (
                entry.name(),
                entry.record.version.to_string(),
                entry.record.build.as_str(),
            );
            channel.builds.entry(build).or_default().push(entry);
        }
        let mut unmatched = BTreeSet::new();
        let mut covered = BTreeMap::new();
        for entry in entries.iter().filter(|entry| is_wanted(entry)) {
            covered.insert(&entry.key, entry);
            if entry.is_stack() {
                let (here, unknown) = channel.members(entry);
                covered.extend(here.into_iter().map(|member| (&member.key, member)));
                unmatched.extend(unknown);
            }
        }
        let scanned = covered.len() + unmatched.len();

        let mut releases = BTreeMap::<Project, Holders>::new();
        for entry in covered.values() {
            let projects = channel.projects(entry);
            if projects.is_empty() {
                unmatched.insert(entry.key.clone());
            }
            for project in projects {
                let holders = releases.entry(project).or_default();
                holders
                    .packages
                    .extend((!entry.is_stack()).then_some(entry.key.as_str()));
            }
        }
        for stack in entries.iter().filter(|entry| entry.is_stack()) {
            let (members, _) = channel.members(stack);
            for project in members
                .into_iter()
                .chain([stack])
                .flat_map(|entry| channel.projects(entry))
            {
                if let Some(holders) = releases.get_mut(&project) {
                    holders.stacks.insert(&stack.key);
                }
            }
        }
        Self {
            findings: vulnerabilities(&releases, advisories),
            scanned,
            unmatched,
        }
    }
}

fn vulnerabilities<'a>(
    releases: &BTreeMap<Project, Holders<'a>>,
    advisories: &'a Advisories,
) -> Vec<Vulnerability<'a>> {
    let mut by_id = BTreeMap::new();
    for (project, holders) in releases {
        let Some(version) = project.parsed_version() else {
            continue;
        };
        for finding in advisories.affecting(&project.name, &version) {
            let advisory = finding.advisory;
            let vulnerability = by_id.entry(&advisory.id).or_insert(Vulnerability {
                advisory,
                affected: Vec::new(),
            });
            vulnerability.affected.push(AffectedRelease {
                project: project.name.clone(),
                version: project.version.clone(),
                fixed: finding.fixed.map(ToString::to_string),
                packages: holders.packages.clone(),
                stacks: holders.stacks.clone(),
            });
        }
    }
    let mut found = Vec::from_iter(by_id.into_values());
    found.sort_by_key(|vulnerability| Reverse(vulnerability.advisory.severity));
    found
}
