//! Choosing packages from an index: those to promote, and those to prune. Nothing here reads or writes.

mod closure;
mod narrowing;
mod order;
mod outside;
mod platform;
mod promotion;
mod retention;
mod substitutes;
mod unmet;
mod variant;

pub use promotion::{Promotion, Wanted};
pub use retention::Retention;
pub use unmet::{Unmet, unmet_by_trash, unmet_without};
pub use variant::WHEEL_MARK;
pub(crate) use variant::variant_of;

#[cfg(test)]
mod examples {
    use serde_json::json;

    use crate::entry::Entry;

    /// Each line is `[SUBDIR/]NAME-VERSION-BUILD[!][: SPEC; SPEC…]`, where `!` marks a yanked package, or starts a constraint.
    pub fn entries(lines: &str) -> Vec<Entry> {
        let entry = |line: &str| {
            let (stem, depends) = line.trim().split_once(": ").unwrap_or((line.trim(), ""));
            let is_yanked = stem.ends_with('!');
            let stem = stem.trim_end_matches('!');
            let (subdir, stem) = stem.split_once('/').unwrap_or(("linux-64", stem));
            let [build, version, name] = stem.rsplitn(3, '-').collect::<Vec<_>>()[..] else {
                panic!("{line}");
            };
            let (constrains, depends): (Vec<_>, Vec<_>) = depends
                .split_terminator("; ")
                .partition(|spec| spec.starts_with('!'));
            let record = json!({
                "name": name,
                "version": version,
                "build": build,
                "build_number": build.rsplit('_').next().unwrap().parse::<u64>().unwrap(),
                "depends": depends,
                "constrains": Vec::from_iter(constrains.iter().map(|spec| &spec[1..])),
            });
            Entry {
                key: format!("{subdir}/{stem}.conda"),
                record: serde_json::from_value(record).unwrap(),
                is_yanked,
            }
        };
        lines.lines().map(entry).collect()
    }

    pub fn stems(entries: &[&Entry]) -> String {
        let stem = |entry: &&Entry| entry.key.replace("linux-64/", "").replace(".conda", "");
        Vec::from_iter(entries.iter().map(stem)).join(" ")
    }
}
