//! What a package needs from its own channel, found by solving as if the other channels had all the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rattler_conda_types::{MatchSpec, Matches, PackageRecord, RepoDataRecord, VersionSpec};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use reqwest::Url;

use super::outside::StandIns;
use super::variant::variant_of;
use crate::entry::{Entry, name_in, parse_spec};

/// For each platform that the channel has.
pub(super) struct Closures<'a>(Vec<Platform<'a>>);

impl<'a> Closures<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        let mut subdirs = BTreeSet::from_iter(entries.iter().map(Entry::subdir));
        if subdirs.len() > 1 {
            subdirs.remove("noarch");
        }
        Self(
            subdirs
                .into_iter()
                .map(|subdir| Platform::new(subdir, entries))
                .collect(),
        )
    }

    /// With `root` itself, by key. Where a dependency leaves a choice, one of `preferred` keys wins.
    pub fn of(&self, root: &'a Entry, preferred: &BTreeSet<&str>) -> BTreeMap<&'a str, &'a Entry> {
        let members = self
            .0
            .iter()
            .flat_map(|platform| platform.closure(root, preferred));
        members
            .chain([root])
            .map(|entry| (entry.key.as_str(), entry))
            .collect()
    }

    /// What one environment with all of `roots` needs, on each platform that has several of their names.
    pub fn of_all(
        &self,
        roots: &[&Entry],
        preferred: &BTreeSet<&str>,
    ) -> BTreeMap<&'a str, &'a Entry> {
        let members = self
            .0
            .iter()
            .flat_map(|platform| platform.joint_closure(roots, preferred));
        members.map(|entry| (entry.key.as_str(), entry)).collect()
    }
}

struct Candidate<'a> {
    /// `None` for a stand-in.
    entry: Option<&'a Entry>,
    /// With only the dependencies that can be judged here.
    record: RepoDataRecord,
}

struct Platform<'a> {
    candidates: Vec<Candidate<'a>>,
    /// Positions among them, the oldest first.
    by_name: HashMap<String, Vec<usize>>,
}

/// Rewrites dependencies for a solve that has only this channel.
struct Narrower<'a> {
    by_name: HashMap<&'a str, Vec<&'a Entry>>,
    stand_ins: StandIns,
    known: HashMap<&'a str, Option<String>>,
}

impl<'a> Narrower<'a> {
    fn all(&mut self, specs: &'a [String]) -> Vec<String> {
        let mut narrowed = Vec::new();
        for text in specs {
            if !self.known.contains_key(text.as_str()) {
                let spec = self.one(text);
                self.known.insert(text, spec);
            }
            narrowed.extend(self.known[text.as_str()].clone());
        }
        narrowed
    }

    /// `None` for what the machine supplies, and for a version of one of our names that only another channel has.
    fn one(&mut self, text: &str) -> Option<String> {
        let mut spec = parse_spec(text).ok()?;
        // It may hold for some user.
        spec.condition = None;
        spec.channel = None;
        let name = spec.name.as_exact()?.as_normalized();
        if let Some(own) = self.by_name.get(name) {
            let is_met = own.iter().any(|entry| spec.matches(&entry.record));
            return is_met.then(|| spec.to_string());
        }
        let range = spec
            .version
            .as_ref()
            .filter(|range| **range != VersionSpec::Any)?;
        (!name.starts_with("__") && self.stand_ins.add(name, range))
            .then(|| format!("{name} {range}"))
    }
}

impl<'a> Platform<'a> {
    fn new(subdir: &str, entries: &'a [Entry]) -> Self {
        let is_here = |entry: &&Entry| [subdir, "noarch"].contains(&entry.subdir());
        let mut entries = Vec::from_iter(entries.iter().filter(is_here));
        entries.sort_by_key(|entry| entry.recency());
        let mut narrower = Narrower {
            by_name: HashMap::new(),
            stand_ins: StandIns::default(),
            known: HashMap::new(),
        };
        for entry in entries.iter().filter(|entry| entry.is_live()) {
            narrower
                .by_name
                .entry(entry.name())
                .or_default()
                .push(entry);
        }
        let mut platform = Self {
            candidates: Vec::new(),
            by_name: HashMap::new(),
        };
        for entry in entries {
            let mut record = entry.record.clone();
            record.depends = narrower.all(&entry.record.depends);
            record.constrains = narrower.all(&entry.record.constrains);
            for (extra, specs) in &entry.record.extra_depends {
                record
                    .extra_depends
                    .insert(extra.clone(), narrower.all(specs));
            }
            platform.add(Some(entry), entry.file(), record);
        }
        for (name, version) in narrower.stand_ins.iter() {
            if let (Ok(parsed), Ok(build)) = (name.parse(), "0".parse()) {
                let record = PackageRecord::new(parsed, version.clone(), build);
                platform.add(None, &format!("{name}-{version}-0.conda"), record);
            }
        }
        platform
    }

    /// A solution is made of copies, so each record's URL holds its position.
    fn add(&mut self, entry: Option<&'a Entry>, file: &str, package_record: PackageRecord) {
        let position = self.candidates.len();
        let (Ok(identifier), Ok(url)) =
            (file.parse(), Url::parse(&format!("candidate:{position}")))
        else {
            return;
        };
        let name = package_record.name.as_normalized().to_owned();
        self.by_name.entry(name).or_default().push(position);
        let record = RepoDataRecord {
            package_record,
            identifier,
            url,
            channel: None,
        };
        self.candidates.push(Candidate { entry, record });
    }

    fn named(&self, name: &str) -> impl DoubleEndedIterator<Item = (usize, &Candidate<'a>)> {
        let positions = self.by_name.get(name).into_iter().flatten();
        positions.map(|&position| (position, &self.candidates[position]))
    }

    fn offered(&self, name: &str) -> impl DoubleEndedIterator<Item = (usize, &Candidate<'a>)> {
        self.named(name)
            .filter(|(_, candidate)| candidate.entry.is_none_or(Entry::is_live))
    }

    fn position_of(&self, wanted: &Entry) -> Option<usize> {
        let is_wanted = |entry: &Entry| entry.key == wanted.key;
        let mut named = self.named(wanted.name());
        let (position, _) = named.find(|(_, candidate)| candidate.entry.is_some_and(is_wanted))?;
        Some(position)
    }

    /// An environment has one build of each name, so the first stands for its variants.
    fn joint_closure(&self, roots: &[&Entry], preferred: &BTreeSet<&str>) -> Vec<&'a Entry> {
        let mut by_name = BTreeMap::new();
        for root in roots {
            if let Some(position) = self.position_of(root) {
                by_name.entry(root.name()).or_insert(position);
            }
        }
        // One name's own closure has this solve already.
        if by_name.len() < 2 {
            return Vec::new();
        }
        let members = self.solve(&Vec::from_iter(by_name.into_values()), preferred);
        let members = members.into_iter().flatten();
        members
            .filter_map(|member| self.candidates[member].entry)
            .collect()
    }

    fn closure(&self, root: &Entry, preferred: &BTreeSet<&str>) -> Vec<&'a Entry> {
        let Some(root) = self.position_of(root) else {
            return Vec::new();
        };
        let mut members = self
            .solve(&[root], preferred)
            .unwrap_or_else(|| self.newest_matches(root));
        // One user's Python, or CUDA, calls for another build of a dependency than the next user's.
        for member in members.clone().into_iter().filter(|member| *member != root) {
            for other in self.other_variants(member) {
                if !members.contains(&other) {
                    members.extend(self.solve(&[root, other], preferred).unwrap_or_default());
                }
            }
        }
        members
            .into_iter()
            .filter_map(|member| self.candidates[member].entry)
            .collect()
    }

    /// The newest build of each other variant of that version. One with a tracked feature must be asked for.
    fn other_variants(&self, position: usize) -> Vec<usize> {
        let own = &self.candidates[position].record.package_record;
        let mut newest = BTreeMap::new();
        for (other, candidate) in self.offered(own.name.as_normalized()) {
            let record = &candidate.record.package_record;
            // rattler reads an empty field as one feature without a name.
            let is_untracked = record.track_features.iter().all(String::is_empty);
            if record.version == own.version && is_untracked {
                newest.insert(
                    variant_of(record.build.as_str(), record.build_number),
                    other,
                );
            }
        }
        newest.remove(variant_of(own.build.as_str(), own.build_number));
        newest.into_values().collect()
    }

    /// `None` if the `pinned` cannot be installed together.
    fn solve(&self, pinned: &[usize], preferred: &BTreeSet<&str>) -> Option<BTreeSet<usize>> {
        let mut available = Vec::from_iter(
            pinned
                .iter()
                .map(|&position| &self.candidates[position].record),
        );
        let pinned_names = available.iter().map(|record| &record.package_record.name);
        let specs = Vec::from_iter(pinned_names.clone().cloned().map(MatchSpec::from));
        let mut reached = BTreeSet::from_iter(pinned_names.map(|name| name.as_normalized()));
        let mut favoured = Vec::new();
        let mut next = 0;
        while let Some(&record) = available.get(next) {
            next += 1;
            let record = &record.package_record;
            for spec in record
                .depends
                .iter()
                .chain(record.extra_depends.values().flatten())
            {
                if reached.insert(name_in(spec)) {
                    let offered = || self.offered(name_in(spec)).map(|(_, candidate)| candidate);
                    let is_preferred = |entry: &Entry| preferred.contains(entry.key.as_str());
                    available.extend(offered().map(|candidate| &candidate.record));
                    let newest =
                        offered().rfind(|candidate| candidate.entry.is_some_and(is_preferred));
                    favoured.extend(newest.map(|candidate| &candidate.record));
                }
            }
        }
        let task = SolverTask {
            specs,
            locked_packages: favoured,
            ..SolverTask::from_iter([available])
        };
        let solution = resolvo::Solver.solve(task).ok()?;
        solution
            .records
            .iter()
            .map(|record| record.url.path().parse().ok())
            .collect()
    }

    /// For a package that needs another channel's versions too: the newest match of each dependency, and of theirs.
    fn newest_matches(&self, root: usize) -> BTreeSet<usize> {
        let mut members = BTreeSet::new();
        let mut waiting = vec![root];
        while let Some(position) = waiting.pop() {
            if !members.insert(position) {
                continue;
            }
            for text in &self.candidates[position].record.package_record.depends {
                let Ok(spec) = parse_spec(text) else { continue };
                let newest = self
                    .offered(name_in(text))
                    .rfind(|(_, other)| spec.matches(&other.record));
                waiting.extend(newest.map(|(other, _)| other));
            }
        }
        members
    }
}
