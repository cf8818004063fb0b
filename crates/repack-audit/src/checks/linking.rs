//! Does something supply each needed library, and is each library dependency needed?

use std::collections::{BTreeMap, BTreeSet};

use super::Subject;
use super::loader::{Loader, Lookup, Owner};
use crate::paths::{expand_origin, name_of};
use crate::system::is_provided;
use crate::{Finding, Lint, Severity};

/// Compilers export these whether or not the code uses them.
const COMPILER_RUNTIMES: [&str; 8] = [
    "libgcc",
    "libstdcxx",
    "libgfortran",
    "libgomp",
    "_openmp_mutex",
    "vc",
    "ucrt",
    "python",
];

fn lookups<'a>(subject: &Subject<'a>) -> Vec<(&'a str, &'a str, Lookup<'a>)> {
    let loader = Loader {
        contents: subject.contents,
        suppliers: subject.suppliers.unwrap_or_default(),
    };
    let needs = subject.contents.binaries.iter().flat_map(|(path, binary)| {
        binary
            .needed
            .iter()
            .map(move |needed| (path, binary, needed))
    });
    let from_packages = needs.filter(|(_, _, needed)| !is_provided(needed));
    from_packages
        .map(|(path, binary, needed)| {
            (
                path.as_str(),
                needed.as_str(),
                loader.look_up(path, binary, needed),
            )
        })
        .collect()
}

/// The libraries that each dependency supplies.
pub fn linked_packages(subject: &Subject) -> BTreeMap<String, BTreeSet<String>> {
    let mut linked: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (_, needed, lookup) in lookups(subject) {
        if let Lookup::Found(Owner::Dependency(supplier))
        | Lookup::Elsewhere(Owner::Dependency(supplier), _) = lookup
        {
            linked
                .entry(supplier.name.clone())
                .or_default()
                .insert(needed.to_owned());
        }
    }
    linked
}

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, needed, lookup) in lookups(subject) {
        let finding = match (lookup, subject.suppliers) {
            (Lookup::Found(Owner::Dependency(supplier)), _) if !supplier.is_direct => {
                Lint::Overlinking.at(
                    path,
                    format!(
                        "needs {needed}, which only the indirect dependency {} supplies",
                        supplier.name
                    ),
                )
            }
            (Lookup::Found(_), _) => continue,
            (Lookup::Elsewhere(_, place), _) => Lint::UnreachableLibrary.at(
                path,
                format!("needs {needed}, but its search path does not reach {place}"),
            ),
            (Lookup::Missing, Ok(_)) => Lint::MissingLibrary.at(
                path,
                format!(
                    "needs {needed}, which neither this package nor its run dependencies supply"
                ),
            ),
            (Lookup::Missing, Err(why)) => Lint::MissingLibrary
                .at(
                    path,
                    format!("whether a dependency supplies its libraries is not known: {why}"),
                )
                .rated(Severity::Skipped),
        };
        findings.push(finding.about(needed));
    }
    for (path, binary) in &subject.contents.binaries {
        for entry in binary
            .search_path()
            .into_iter()
            .filter(|entry| expand_origin(entry, "").is_none())
        {
            let message = match entry {
                "" => "its search path has an empty entry, which means the current folder".into(),
                _ => format!("its search path has `{entry}`, which does not follow the prefix"),
            };
            findings.push(Lint::UnsafeSearchPath.at(path, message).about(entry));
        }
    }
    if !subject.contents.binaries.is_empty() {
        let linked = linked_packages(subject);
        let has_libraries = |files: &BTreeSet<String>| {
            files
                .iter()
                .any(|file| name_of(file).contains(".so") || file.ends_with(".dll"))
        };
        let exported = subject
            .suppliers
            .unwrap_or_default()
            .iter()
            .filter(|supplier| supplier.is_exported && has_libraries(&supplier.files));
        let unused = exported.filter(|supplier| {
            !linked.contains_key(&supplier.name)
                && !COMPILER_RUNTIMES
                    .iter()
                    .any(|runtime| supplier.name.starts_with(runtime))
        });
        findings.extend(unused.map(|supplier| {
            Lint::UnusedDependency.at(&supplier.name, "no binary links to this dependency")
        }));
    }
    findings
}
