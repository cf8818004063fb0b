//! `pixi.lock`, in every version that rattler reads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rattler_lock::{FileFormatVersion, LockFile, LockedPackage, ParseCondaLockError};
use repack_channel::names::{file_name, has_package_suffix};
use repack_channel::{Corrections, Error, Result};

use super::entry::{Entry, Locked};

pub(super) fn parse(path: &Path, text: &str) -> Result<Vec<Entry>> {
    // PyPI requirements may hold paths, which cannot be parsed without a folder.
    let absolute = std::path::absolute(path)?;
    let lock = LockFile::from_str_with_base_directory(text, absolute.parent())
        .map_err(|error| unreadable(path, text, &error))?;
    let mut environments: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (name, environment) in lock.environments() {
        for (platform, packages) in environment.packages_by_platform() {
            for package in packages {
                let having = environments.entry(package.location().as_str()).or_default();
                having.insert(format!("{name} on {}", platform.name()));
            }
        }
    }
    let to_entry = |package: &LockedPackage| {
        let having = environments.get(package.location().as_str()).cloned();
        entry(package, lock.version(), having.unwrap_or_default())
    };
    Ok(lock.packages().iter().map(to_entry).collect())
}

fn entry(
    package: &LockedPackage,
    version: FileFormatVersion,
    environments: BTreeSet<String>,
) -> Entry {
    let location = package.location().as_str();
    let record = match package.as_binary_conda() {
        Some(binary) if has_package_suffix(file_name(location)) => &binary.package_record,
        _ => {
            let location = location.to_owned();
            return Entry::Foreign { location };
        }
    };
    let mut locked = Locked::of_record(location, record);
    locked.environments = environments;
    // The earlier versions are also conda-lock's, which rewrites `depends` and drops `constrains`.
    if version < FileFormatVersion::V4 {
        locked.fields = Corrections::default();
    }
    Entry::Conda(locked)
}

fn unreadable(path: &Path, text: &str, error: &ParseCondaLockError) -> Error {
    let mut place = path.display().to_string();
    if let ParseCondaLockError::ParseError(cause) = error
        && cause.location().is_none()
        && let Some(line) = line_of_entry_with(error, text)
    {
        place = format!("{place}:{line}");
    }
    let remedy = match error {
        ParseCondaLockError::IncompatibleVersion { .. } => {
            "upgrade repack, or give what `pixi workspace export conda-explicit-spec` writes"
        }
        _ => "give a pixi.lock, or what `conda list --explicit --sha256` prints",
    };
    Error::unusable(format!("{place}: {}", repack_http::describe(error)), remedy)
}

/// The first line of the entry under `packages:` that gives the same error in a lock file of its own.
///
/// rattler names a line only for an error in the YAML's syntax, and a lock file has thousands.
fn line_of_entry_with(error: &ParseCondaLockError, text: &str) -> Option<usize> {
    let lines: Vec<_> = text.lines().collect();
    let version = lines.iter().find(|line| line.starts_with("version:"))?;
    let heading = lines.iter().position(|line| *line == "packages:")?;
    let parse_alone = |entry: &[&str]| {
        let entry = entry.join("\n");
        let text = format!("{version}\nenvironments: {{}}\npackages:\n{entry}");
        LockFile::from_str_with_base_directory(&text, None)
    };
    // If the version is at fault, every entry would seem to be.
    parse_alone(&[" []"]).ok()?;
    let mut number = heading + 2;
    for entry in lines[heading + 1..].chunk_by(|_, next| next.starts_with(' ')) {
        if let Err(own) = parse_alone(entry)
            && own.to_string() == error.to_string()
        {
            return Some(number);
        }
        number += entry.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use repack_digest::Algorithm;

    use super::*;

    const URL: &str = "https://example.com/linux-64/a-1-0.conda";

    /// The first package is on line 4.
    fn read(version: u32, packages: &str) -> Result<Vec<Entry>> {
        let text = format!("version: {version}\nenvironments: {{}}\npackages:\n{packages}\n");
        parse(Path::new("pixi.lock"), &text)
    }

    #[test]
    fn each_version_gives_the_hashes_and_the_dependencies() {
        let md5 = "0f".repeat(16);
        let sha256 = "0f".repeat(32);
        let rest = format!("sha256: {sha256}, md5: {md5}, depends: [b >=2]");
        let old = "kind: conda, name: a, version: '1', build: '0', subdir: linux-64, url";
        let expected = [Entry::Conda(Locked {
            environments: BTreeSet::new(),
            sidecar: Default::default(),
            location: URL.into(),
            checksums: vec![(Algorithm::Sha256, sha256), (Algorithm::Md5, md5)],
            fields: Corrections {
                depends: Some(vec!["b >=2".into()]),
                constrains: Some(Vec::new()),
            },
        })];
        for (version, start) in [(4, old), (5, old), (6, "conda"), (7, "conda")] {
            let entries = read(version, &format!("- {{{start}: '{URL}', {rest}}}"));
            assert_eq!(entries.unwrap(), expected, "version {version}");
        }
    }

    #[test]
    fn pypi_and_source_entries_are_foreign() {
        let wheel = "https://example.com/b-1-py3-none-any.whl";
        let sdist = "https://example.com/b-1.tar.bz2";
        let named = "name: b, version: '1'";
        let cases = [
            (5, format!("kind: pypi, {named}, url: '{wheel}'"), wheel),
            (6, format!("pypi: '{wheel}', {named}"), wheel),
            (6, format!("pypi: '{sdist}', {named}"), sdist),
            (6, format!("conda: ./b, {named}, subdir: noarch"), "./b"),
            (
                7,
                "pypi: ./b, name: b, requires_dist: [c @ ../c]".into(),
                "./b",
            ),
            (7, "conda_source: 'b[0f0f0f0f] @ ./b'".into(), "./b"),
        ];
        for (version, fields, location) in cases {
            let entries = read(version, &format!("- {{{fields}}}")).unwrap();
            let location = location.to_owned();
            assert_eq!(entries, [Entry::Foreign { location }], "{fields}");
        }
    }

    #[test]
    fn an_error_names_the_file_and_the_line() {
        let good = format!("- conda: {URL}\n  license: MIT");
        let cases = [
            (7, format!("{good}\n- conda: a: b"), "at line 6"),
            (7, format!("{good}\n{good}\n  depends: 5"), "pixi.lock:6: "),
            (6, format!("{good}\n  sha256: abc\n{good}"), "pixi.lock:4: "),
            (6, format!("{good}\n- name: b"), "pixi.lock:6: "),
            (0, good.clone(), "pixi.lock: `version` field"),
            (
                99,
                good,
                "pixi.lock: found newer lockfile format version 99",
            ),
        ];
        for (version, packages, expected) in cases {
            let message = read(version, &packages).unwrap_err().to_string();
            assert!(message.starts_with("pixi.lock"), "{message}");
            assert!(message.contains(expected), "{message}");
        }
    }
}
