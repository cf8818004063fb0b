//! Turning pins into specs, once the packages that they refer to are known.

use std::collections::BTreeMap;

use rattler_conda_types::PackageRecord;

use crate::dependency::Dependency;

/// The version of each sibling output by name, and its build string once that is known.
pub type Siblings = BTreeMap<String, (String, Option<String>)>;

/// The package that a pin refers to.
struct Pinned {
    version: String,
    build: String,
}

/// A range needs only a sibling's version, so it may name one that is built later.
fn pinned_sibling(dependency: &Dependency, siblings: &Siblings) -> Result<Pinned, String> {
    let name = dependency.name();
    match siblings.get(name) {
        Some((version, build)) if build.is_some() || !dependency.is_exact_sibling() => Ok(Pinned {
            version: version.clone(),
            build: build.clone().unwrap_or_default(),
        }),
        _ => Err(format!(
            "pin_subpackage('{name}') names no output that is built before this one"
        )),
    }
}

fn pinned_in_host(name: &str, host: &[&PackageRecord]) -> Result<Pinned, String> {
    let Some(record) = find_record(host, name) else {
        return Err(format!(
            "pin_compatible('{name}') needs `{name}` among the host requirements"
        ));
    };
    Ok(Pinned {
        version: record.version.to_string(),
        build: record.build.to_string(),
    })
}

pub(crate) fn find_record<'a>(
    records: &[&'a PackageRecord],
    name: &str,
) -> Option<&'a PackageRecord> {
    records
        .iter()
        .copied()
        .find(|record| record.name.as_normalized() == name)
}

/// The dependency's final text.
fn resolve(
    dependency: &Dependency,
    siblings: &Siblings,
    host: &[&PackageRecord],
) -> Result<String, String> {
    let name = dependency.name();
    let pinned = |is_sibling: bool| {
        if is_sibling {
            pinned_sibling(dependency, siblings)
        } else {
            pinned_in_host(name, host)
        }
    };
    match dependency {
        Dependency::Spec(spec) => Ok(spec.text().to_owned()),
        Dependency::Pin { call, suffix } => {
            let Pinned { version, build } = match &call.lower_bound {
                // The bound stands in for the version, so the package need not be there.
                Some(version) if !call.exact => Pinned {
                    version: version.clone(),
                    build: String::new(),
                },
                _ => pinned(call.sibling)?,
            };
            let constraint = call.constraint(&version, &build);
            Ok(format!("{name} {constraint}{suffix}").trim_end().to_owned())
        }
        Dependency::V1Pin { pin, sibling } => {
            let Pinned { version, build } = pinned(*sibling)?;
            let version = version
                .parse()
                .map_err(|error| format!("cannot pin `{name}`: {error}"))?;
            let spec = pin
                .apply(&version, &build)
                .map_err(|error| format!("cannot pin `{name}`: {error}"))?;
            Ok(spec.to_string())
        }
    }
}

pub(crate) fn resolve_all(
    dependencies: &[Dependency],
    siblings: &Siblings,
    host: &[&PackageRecord],
) -> Result<Vec<String>, String> {
    dependencies
        .iter()
        .map(|dependency| resolve(dependency, siblings, host))
        .collect()
}
