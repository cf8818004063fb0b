//! The packages that one platform's solves choose among, and those solves.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rattler_conda_types::{MatchSpec, Matches, PackageRecord, RepoDataRecord};
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use repack_channel::{Entry, INSTALLER, INTERPRETER, name_in, parse_spec, variant_of};
use url::Url;

use crate::narrowing::{Narrower, Unknown};

#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    /// `None` for another channel's package, or a stand-in for some.
    pub entry: Option<&'a Entry>,
    /// With only the dependencies that can be judged here.
    pub record: RepoDataRecord,
}

#[derive(Clone)]
pub(crate) struct Platform<'a> {
    pub candidates: Vec<Candidate<'a>>,
    /// Positions among them, the oldest first.
    by_name: HashMap<String, Vec<usize>>,
    /// Whether no known package meets some dependency or constraint.
    pub has_unknown: bool,
}

/// The platforms that a channel is for, or `noarch` if it has nothing else.
pub(crate) fn platforms_of(entries: &[Entry]) -> BTreeSet<&str> {
    let mut subdirs = BTreeSet::from_iter(entries.iter().map(Entry::subdir));
    if subdirs.len() > 1 {
        subdirs.remove("noarch");
    }
    subdirs
}

fn oldest_first<'a>(subdir: &str, entries: &'a [Entry]) -> Vec<&'a Entry> {
    let is_here = |entry: &&Entry| [subdir, "noarch"].contains(&entry.subdir());
    let mut entries = Vec::from_iter(entries.iter().filter(is_here));
    entries.sort_by_key(|entry| entry.recency());
    entries
}

impl<'a> Platform<'a> {
    /// `outside` has what the channel can reach of the others, if those were read.
    pub fn new(
        subdir: &str,
        entries: &'a [Entry],
        outside: Option<&'a [Entry]>,
        unknown: Unknown,
    ) -> Self {
        let own = oldest_first(subdir, entries);
        let outside = outside.map(|outside| oldest_first(subdir, outside));
        let (mut narrower, foreign) = Narrower::new(&own, outside.as_deref(), unknown);
        let mut platform = Self {
            candidates: Vec::new(),
            by_name: HashMap::new(),
            has_unknown: false,
        };
        for entry in own {
            platform.add(Some(entry), entry.file(), narrower.record(&entry.record));
        }
        for entry in foreign {
            platform.add(None, entry.file(), narrower.record(&entry.record));
        }
        for (name, version) in narrower.stand_ins.iter() {
            if let (Ok(parsed), Ok(build)) = (name.parse(), "0".parse()) {
                let record = PackageRecord::new(parsed, version.clone(), build);
                platform.add(None, &format!("{name}-{version}-0.conda"), record);
            }
        }
        platform.has_unknown = narrower.has_met_unknown();
        platform
    }

    /// As conda and mamba see it, which add pip to Python. `None` if that makes no difference.
    pub fn with_installer(&self) -> Option<Self> {
        self.offered(INSTALLER).next()?;
        let interpreters = self.by_name.get(INTERPRETER)?;
        let mut platform = self.clone();
        for &position in interpreters {
            let record = &mut platform.candidates[position].record.package_record;
            record.depends.push(INSTALLER.into());
        }
        Some(platform)
    }

    pub fn record(&self, position: usize) -> &PackageRecord {
        &self.candidates[position].record.package_record
    }

    /// The channel's own among them.
    pub fn entries(
        &self,
        positions: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = &'a Entry> {
        positions
            .into_iter()
            .filter_map(|position| self.candidates[position].entry)
    }

    /// Those that a solve may choose for it, the oldest first.
    pub fn matching(&self, text: &str) -> Vec<usize> {
        let Ok(spec) = parse_spec(text) else {
            return Vec::new();
        };
        let offered = self.offered(name_in(text));
        let matching = offered.filter(|(_, candidate)| spec.matches(&candidate.record));
        matching.map(|(position, _)| position).collect()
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

    pub fn offered(&self, name: &str) -> impl DoubleEndedIterator<Item = (usize, &Candidate<'a>)> {
        self.named(name)
            .filter(|(_, candidate)| candidate.entry.is_none_or(Entry::is_live))
    }

    pub fn position_of(&self, wanted: &Entry) -> Option<usize> {
        let is_wanted = |entry: &Entry| entry.key == wanted.key;
        let mut named = self.named(wanted.name());
        let (position, _) = named.find(|(_, candidate)| candidate.entry.is_some_and(is_wanted))?;
        Some(position)
    }

    /// An environment has one build of each name, so the first stands for its variants.
    pub fn joint_closure(&self, roots: &[&Entry], preferred: &BTreeSet<&str>) -> BTreeSet<usize> {
        let mut by_name = BTreeMap::new();
        for root in roots {
            if let Some(position) = self.position_of(root) {
                by_name.entry(root.name()).or_insert(position);
            }
        }
        // One name's own closure has this solve already.
        if by_name.len() < 2 {
            return BTreeSet::new();
        }
        self.solve(&Vec::from_iter(by_name.into_values()), preferred)
            .unwrap_or_default()
    }

    /// With `root` itself. Where a dependency leaves a choice, one of `preferred` keys wins.
    pub fn closure(&self, root: usize, preferred: &BTreeSet<&str>) -> BTreeSet<usize> {
        let mut members = self
            .solve(&[root], preferred)
            .unwrap_or_else(|| self.newest_matches(root));
        // One user's Python, or CUDA, calls for another build of a dependency than the next user's.
        let is_own_dependency =
            |member: &usize| *member != root && self.candidates[*member].entry.is_some();
        for member in members.clone().into_iter().filter(is_own_dependency) {
            for other in self.other_variants(member) {
                if !members.contains(&other) {
                    members.extend(self.solve(&[root, other], preferred).unwrap_or_default());
                }
            }
        }
        members
    }

    /// The newest build of each other variant of that version. One with a tracked feature must be asked for.
    fn other_variants(&self, position: usize) -> Vec<usize> {
        let own = self.record(position);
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
            for text in &self.record(position).depends {
                waiting.extend(self.matching(text).pop());
            }
        }
        members
    }
}
