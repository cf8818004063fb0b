//! The files that two outputs of one job both ship.

use rattler_conda_types::{MatchSpec, Matches, PackageRecord, ParseStrictness};
use repack_audit::{Finding, shared_file};
use repack_recipe::Binaries;

use crate::findings;
use crate::manifest::Manifest;

pub(crate) struct Sibling<'a> {
    /// With the final dependencies.
    pub record: &'a PackageRecord,
    pub manifest: &'a Manifest,
    pub settings: &'a Binaries,
}

/// An output's own audit sees only the siblings that it depends on, but users install the others beside it too.
pub(crate) fn shared_files(siblings: &[Sibling]) -> Vec<Finding> {
    let mut all = Vec::new();
    for (position, first) in siblings.iter().enumerate() {
        for second in &siblings[position + 1..] {
            if exclude_each_other(first.record, second.record) {
                continue;
            }
            let names = [first, second].map(|sibling| sibling.record.name.as_normalized());
            let paths = first.manifest.entries.keys();
            let shared = paths.filter(|path| second.manifest.entries.contains_key(*path));
            let found =
                findings::judge(shared.map(|path| shared_file(path, names)), first.settings);
            all.extend(findings::judge(found, second.settings));
        }
    }
    all
}

/// Whether no environment can hold both.
fn exclude_each_other(first: &PackageRecord, second: &PackageRecord) -> bool {
    first.name == second.name || rules_out(first, second) || rules_out(second, first)
}

fn rules_out(package: &PackageRecord, other: &PackageRecord) -> bool {
    let texts = package.depends.iter().chain(&package.constrains);
    let mut specs =
        texts.filter_map(|text| MatchSpec::from_str(text, ParseStrictness::Lenient).ok());
    specs.any(|spec| spec.name.as_exact() == Some(&other.name) && !spec.matches(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(name: &str, constraint: &str) -> PackageRecord {
        let version: rattler_conda_types::Version = "1.0".parse().unwrap();
        PackageRecord {
            constrains: vec![constraint.to_owned()],
            ..PackageRecord::new(name.parse().unwrap(), version, "0".parse().unwrap())
        }
    }

    #[test]
    fn a_name_or_a_constraint_keeps_two_packages_apart() {
        for (name, constraint, expected) in [
            ("a", "c <0a0", true),
            ("b", "a <0a0", true),
            ("b", "a 1.*", false),
            ("b", "c <0a0", false),
        ] {
            let [first, second] = [record("a", "z"), record(name, constraint)];
            assert_eq!(
                exclude_each_other(&first, &second),
                expected,
                "{name} {constraint}"
            );
            assert_eq!(
                exclude_each_other(&second, &first),
                expected,
                "{name} {constraint}"
            );
        }
    }
}
