//! What installers act on in a package's `info/`.

use rattler_conda_types::package::{EntryPoint, LinkJson, NoArchLinks, RunExportsJson};
use serde::Deserialize;

use super::layout::{Entry, Kind};
use super::names::{inside, refuse};
use crate::error::Error;
use crate::paths::ListedFile;
use crate::read::Info;

/// rattler's parser of versions recurses at each bracket.
const MAX_SPEC_BYTES: usize = 1024;

/// The files under `info/` that installers open.
pub(super) const INSTALLERS_READ: [&str; 10] = [
    "about.json",
    "files",
    "has_prefix",
    "index.json",
    "link.json",
    "no_link",
    "no_softlink",
    "paths.json",
    "run_exports.json",
    "wheel.json",
];

/// What an installer opens in the unpacked package, in order to install these files.
pub(super) fn entries(listed: &[ListedFile]) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    for file in listed {
        if file.prefix_placeholder.as_deref() == Some("") {
            return Err(refuse(&file.path, "has an empty prefix placeholder"));
        }
        let kind = if file.is_link() && file.prefix_placeholder.is_none() {
            Kind::Replacing
        } else {
            Kind::Opened
        };
        let path = inside(&file.path)?;
        if path.is_empty() {
            return Err(refuse(&file.path, "names the prefix itself"));
        }
        // A backslash is a separator on Windows, and a part of the name elsewhere.
        if path.contains('\\') {
            entries.push(Entry {
                path: inside(&path.replace('\\', "/"))?,
                kind: kind.clone(),
            });
        }
        entries.push(Entry { path, kind });
    }
    Ok(entries)
}

/// Checks the fields that become paths or are parsed as specs.
pub(super) fn check_fields(info: &Info) -> Result<(), Error> {
    let index = info.index()?;
    if let Some(folder) = &index.python_site_packages_path {
        inside(folder)?;
    }
    // Those who use the run exports report a file that does not parse.
    let exports = info.json::<RunExportsJson>("run_exports.json");
    let exports = exports.ok().flatten().unwrap_or_default();
    let lists = [
        &index.depends,
        &index.constrains,
        &exports.weak,
        &exports.strong,
        &exports.noarch,
        &exports.weak_constrains,
        &exports.strong_constrains,
    ];
    let mut specs = lists
        .into_iter()
        .chain(index.extra_depends.values())
        .flatten();
    if specs.any(|spec| spec.len() > MAX_SPEC_BYTES) {
        return Err(Error::Invalid(format!(
            "one of its requirements is over the limit of {MAX_SPEC_BYTES} bytes"
        )));
    }
    if index.noarch.is_python() {
        check_commands(info)?;
    }
    Ok(())
}

/// More lenient than rattler's type, which would keep out packages that conda installs.
fn check_commands(info: &Info) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Link {
        noarch: Option<Noarch>,
    }
    #[derive(Deserialize)]
    struct Noarch {
        entry_points: Option<Vec<String>>,
    }
    let noarch = info.json::<Link>("link.json")?.and_then(|link| link.noarch);
    for line in noarch
        .and_then(|noarch| noarch.entry_points)
        .unwrap_or_default()
    {
        inside(line.split('=').next().unwrap_or_default().trim())?;
    }
    Ok(())
}

/// The programs that rattler writes for a `noarch: python` package.
pub(super) fn entry_points(info: &Info) -> Result<Vec<EntryPoint>, Error> {
    match info.json::<LinkJson>("link.json")?.map(|link| link.noarch) {
        None => Ok(Vec::new()),
        Some(NoArchLinks::Python(python)) => Ok(python.entry_points),
        // rattler would panic.
        Some(NoArchLinks::Generic) => Err(Error::Invalid(
            "its info/link.json and info/index.json disagree on the kind of noarch".into(),
        )),
    }
}

/// Whether installers open the entry at `path`, so that it must not be a link.
pub(super) fn is_read_by_installers(path: &str) -> bool {
    match path.strip_prefix("info/") {
        Some(name) => INSTALLERS_READ.contains(&name),
        None => path == "info",
    }
}
