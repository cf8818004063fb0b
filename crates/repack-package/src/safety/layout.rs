//! Where a set of entries can end up, given the links among them.

use std::collections::{BTreeSet, HashMap};

use super::names::{MAX_PATH_BYTES, refuse};
use crate::error::Error;

/// Linux gives up after as many.
const MAX_NESTED_LINKS: usize = 40;
const MAX_PLACES: usize = 64;
const MAX_STEPS_THROUGH_LINKS: usize = 1_000_000;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Kind {
    /// It is opened by name, so a link at that name is followed.
    Opened,
    /// It replaces whatever has its name.
    Replacing,
    /// With its target as written.
    Link(String),
}

#[derive(Debug)]
pub(super) struct Entry {
    /// Normalized, and inside the prefix as far as its text shows.
    pub path: String,
    pub kind: Kind,
}

/// The first entry that is unsafe.
#[derive(Debug)]
pub(super) struct Fault {
    pub index: usize,
    pub error: Error,
}

/// The paths, free of links, that a name may stand for.
type Places = BTreeSet<String>;
type Cause = &'static str;

const LEAVES: Cause = "leaves the prefix through a link";
const TANGLED: Cause = "lies behind too many links";

/// Installers work in no fixed order, so this holds whichever of the links exist when an entry is written.
pub(super) fn check(entries: &[Entry]) -> Result<(), Fault> {
    let mut links = Links::default();
    // A link that lies behind another has further places, which can put yet others behind it.
    loop {
        let known = links.count;
        each(entries, |entry| links.add(entry))?;
        if links.count == known {
            break;
        }
    }
    each(entries, |entry| links.check(entry))
}

fn each(
    entries: &[Entry],
    mut visit: impl FnMut(&Entry) -> Result<(), Cause>,
) -> Result<(), Fault> {
    for (index, entry) in entries.iter().enumerate() {
        if let Err(cause) = visit(entry) {
            let error = refuse(&entry.path, cause);
            return Err(Fault { index, error });
        }
    }
    Ok(())
}

#[derive(Default)]
struct Links {
    /// By place. Two packages may have different links at one place.
    targets: HashMap<String, BTreeSet<String>>,
    count: usize,
    steps: usize,
}

impl Links {
    fn add(&mut self, entry: &Entry) -> Result<(), Cause> {
        let Kind::Link(target) = &entry.kind else {
            return Ok(());
        };
        for place in self.places_of(&entry.path)? {
            let targets = self.targets.entry(place).or_default();
            if targets.insert(target.clone()) {
                self.count += 1;
            }
        }
        Ok(())
    }

    fn check(&mut self, entry: &Entry) -> Result<(), Cause> {
        let mut places = self.places_of(&entry.path)?;
        if entry.kind == Kind::Opened && self.targets_any(&places) {
            places = self.resolve(String::new(), &entry.path, 0)?;
        }
        for place in places {
            if is_reserved(&place, entry) {
                return Err("would replace the installer's own records");
            }
        }
        Ok(())
    }

    fn targets_any(&self, places: &Places) -> bool {
        places.iter().any(|place| self.targets.contains_key(place))
    }

    /// Where the entry itself may lie: a link at its own name is not followed.
    fn places_of(&mut self, path: &str) -> Result<Places, Cause> {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if !folders.any(|folder| self.targets.contains_key(folder)) {
            return Ok(Places::from([path.to_owned()]));
        }
        let (folder, name) = split(path);
        let folders = self.resolve(String::new(), folder, 0)?;
        Ok(folders.iter().map(|folder| join(folder, name)).collect())
    }

    /// Where `path` may lead from the folder `start`. `depth` counts the links that are being followed.
    fn resolve(&mut self, start: String, path: &str, depth: usize) -> Result<Places, Cause> {
        if path.starts_with('/') {
            return Err(LEAVES);
        }
        let mut places = Places::from([start]);
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            let mut next = Places::new();
            for folder in &places {
                next.extend(self.step(folder, part, depth)?);
            }
            if next.len() > MAX_PLACES {
                return Err(TANGLED);
            }
            places = next;
        }
        Ok(places)
    }

    fn step(&mut self, folder: &str, part: &str, depth: usize) -> Result<Places, Cause> {
        self.steps += 1;
        let is_too_far = depth > MAX_NESTED_LINKS || folder.len() > MAX_PATH_BYTES;
        if is_too_far || self.steps > MAX_STEPS_THROUGH_LINKS {
            return Err(TANGLED);
        }
        if part == ".." {
            if folder.is_empty() {
                return Err(LEAVES);
            }
            let (parent, _) = split(folder);
            return Ok(Places::from([parent.to_owned()]));
        }
        let place = join(folder, part);
        let targets = self.targets.get(&place).cloned().unwrap_or_default();
        let mut places = Places::from([place]);
        for target in targets {
            places.extend(self.resolve(folder.to_owned(), &target, depth + 1)?);
        }
        Ok(places)
    }
}

/// A forged record in `conda-meta` would have the installer delete the paths that it lists.
fn is_reserved(place: &str, entry: &Entry) -> bool {
    let is_link = matches!(entry.kind, Kind::Link(_));
    match place.split('/').next() {
        Some("conda-meta") => is_link || place.ends_with(".json"),
        // Where rattler keeps the files that two packages share.
        Some("__clobbers__") => true,
        Some("info") => place != entry.path && place.ends_with(".json"),
        _ => false,
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        return name.to_owned();
    }
    format!("{folder}/{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a>b` is a link, `!a` a file that replaces, and anything else a file that is opened.
    fn entry(text: &str) -> Entry {
        let (path, kind) = match (text.split_once('>'), text.strip_prefix('!')) {
            (Some((path, target)), _) => (path, Kind::Link(target.into())),
            (None, Some(path)) => (path, Kind::Replacing),
            (None, None) => (text, Kind::Opened),
        };
        Entry {
            path: path.into(),
            kind,
        }
    }

    #[test]
    fn links_may_point_anywhere_but_nothing_passes_through_one_that_leads_out() {
        for (entries, refused) in [
            ("lib/a.so>/usr/lib/a.so lib/b>../../b loop>loop", None),
            ("lib64>lib lib64/a", None),
            ("a/b/up>../.. a/b/up/c", None),
            ("out>/x !out", None),
            ("conda-meta/pinned", None),
            ("out>/x out", Some("out")),
            ("out>/x out/a", Some("out/a")),
            ("out/a out>..", Some("out/a")),
            ("a>b b>../c a/d/e", Some("a/d/e")),
            ("here>. up>here/.. up/a", Some("up/a")),
            ("a/top>.. a/top/up>.. up/b", Some("up/b")),
            ("a>b a>/x a/c", Some("a/c")),
            ("loop>loop loop/a", Some("loop/a")),
            ("conda-meta/a.json", Some("conda-meta/a.json")),
            ("m>conda-meta m/a.json", Some("m/a.json")),
            ("i>info i/paths.json", Some("i/paths.json")),
        ] {
            let parsed: Vec<_> = entries.split(' ').map(entry).collect();
            let fault = check(&parsed).err();
            let path = fault.map(|fault| parsed[fault.index].path.as_str());
            assert_eq!(path, refused, "{entries}");
        }
    }
}
