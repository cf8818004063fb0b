//! What a channel's packages can reach in the channels that clients use beside it.

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::Subdir;
use repack_channel::{Entry, INSTALLER, INTERPRETER, name_in, parse_spec};
use repack_env::{Error, Solver};

/// Those that `entries` are installed on. Noarch packages count for `usual`.
pub fn platforms_of(entries: &[Entry], usual: Subdir) -> BTreeSet<Subdir> {
    let mut platforms =
        BTreeSet::from_iter(entries.iter().flat_map(|entry| entry.subdir().parse()));
    if platforms.remove(&Subdir::NoArch) {
        platforms.insert(usual);
    }
    platforms
}

/// Whether one of `entries` needs a name that none of them has.
pub fn is_needed(entries: &[Entry], platform: Subdir) -> bool {
    !Walk::new(entries, platform).waiting.is_empty()
}

/// The packages of the solver's channels that a solve for any of `entries` could take.
pub async fn reachable(
    entries: &[Entry],
    platform: Subdir,
    solver: &Solver,
) -> Result<Vec<Entry>, Error> {
    Walk::new(entries, platform).finish(solver).await
}

/// Follows dependencies outwards. The channel's own names hide the others', so it ends at those.
struct Walk<'a> {
    platform: Subdir,
    own_names: BTreeSet<&'a str>,
    seen: BTreeSet<String>,
    waiting: Vec<String>,
    has_interpreter: bool,
}

impl<'a> Walk<'a> {
    fn new(entries: &'a [Entry], platform: Subdir) -> Self {
        let here = entries
            .iter()
            .filter(|entry| [platform.as_str(), "noarch"].contains(&entry.subdir()));
        let live = here.filter(|entry| entry.is_live());
        let mut walk = Self {
            platform,
            own_names: live.clone().map(Entry::name).collect(),
            seen: BTreeSet::new(),
            waiting: Vec::new(),
            has_interpreter: false,
        };
        live.for_each(|entry| walk.follow(entry));
        walk
    }

    fn follow(&mut self, entry: &Entry) {
        entry.record.depends.iter().for_each(|spec| self.want(spec));
        self.has_interpreter |= entry.name() == INTERPRETER;
    }

    fn want(&mut self, spec: &str) {
        let name = name_in(spec);
        if !name.starts_with("__")
            && !self.own_names.contains(name)
            && self.seen.insert(spec.into())
        {
            self.waiting.push(spec.into());
        }
    }

    async fn finish(mut self, solver: &Solver) -> Result<Vec<Entry>, Error> {
        let mut found = BTreeMap::new();
        while !self.waiting.is_empty() {
            let specs = self
                .waiting
                .drain(..)
                .filter_map(|spec| parse_spec(&spec).ok());
            for record in solver.matching(specs.collect(), self.platform).await? {
                let key = format!("{}/{}", self.platform, record.identifier);
                let entry = Entry {
                    key: key.clone(),
                    record: record.package_record,
                    is_yanked: false,
                };
                self.follow(&entry);
                found.entry(key).or_insert(entry);
            }
            if self.has_interpreter {
                self.want(INSTALLER);
            }
        }
        Ok(found.into_values().collect())
    }
}
