//! Choosing packages: those to promote, prune or mirror, and those that cannot be installed. Nothing here changes a channel.

mod closure;
mod corrections;
mod environment;
mod greedy;
mod lockfile;
mod narrowing;
mod newness;
mod order;
pub mod outside;
mod plainly_solvable;
mod platform;
mod promotion;
#[cfg(test)]
mod random_channel;
mod retention;
mod solves;
mod stand_ins;
mod substitutes;
mod unmet;
mod unsolvable;

pub use corrections::Uncorrected;
pub use environment::environment_for;
pub use lockfile::{
    Locked, Replacement, Sidecar, read_lock_file, require_variables, rewrite_lock_file,
};
pub use promotion::{Promotion, Wanted};
pub use retention::Retention;
pub use unmet::{
    Unmet, dependents_of, unmet_by_hiding, unmet_by_trash, unmet_within, unmet_without,
};
pub use unsolvable::Unsolvable;

#[cfg(test)]
mod examples {
    use serde_json::json;

    use repack_channel::Entry;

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
