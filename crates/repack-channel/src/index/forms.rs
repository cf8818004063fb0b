//! The bytes of each form of the index.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Serialize;
use serde_json::value::RawValue;

use super::contents;
use super::fields::{Fields, parse_fields};
use super::header::{Header, Relations};
use super::installation::Installation;
use super::listed::Listed;
use super::shards::{Shard, compress};
use super::summary::Summary;

/// Appends both package maps, one entry a line.
///
/// Entries are already JSON, so they are copied rather than serialized. File names and subdirs hold nothing
/// that JSON would escape.
fn push_packages<'a>(
    text: &mut String,
    packages: impl Iterator<Item = &'a Listed<'a>> + Clone,
    push_entry: impl Fn(&mut String, &'a Listed<'a>),
) {
    for (map, is_conda) in [("packages", false), ("packages.conda", true)] {
        text.extend([",\n\"", map, "\":{"]);
        let mut separator = "\n";
        for package in packages.clone() {
            if package.is_conda() == is_conda {
                text.extend([separator, "\"", package.file, "\":"]);
                push_entry(text, package);
                separator = ",\n";
            }
        }
        text.push('}');
    }
}

fn removed<'a>(packages: &[&Listed<'a>]) -> Vec<&'a str> {
    packages
        .iter()
        .filter(|package| package.is_removed)
        .map(|package| package.file)
        .collect()
}

/// By extension, and then by file name without it.
type V3<'a, Entry> = BTreeMap<&'static str, BTreeMap<&'a str, Entry>>;

/// It leaves out the `repodata_revisions` of CEP 48: pixi 0.69 knows a draft of that, and then refuses the whole index.
#[derive(Serialize)]
struct Info<'a> {
    subdir: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_url: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    channel_relations: Option<Relations>,
}

/// `fields_of` gives the entry of each of `packages`.
fn repodata_of<'a>(
    subdir: &str,
    header: &Header,
    packages: &[&'a Listed<'a>],
    removed: &[&str],
    fields_of: fn(&'a Listed) -> &'a str,
) -> io::Result<Vec<u8>> {
    let info = Info {
        subdir,
        base_url: header.base_url.as_deref(),
        channel_relations: header.relations(),
    };
    let mut text = format!(r#"{{"info":{}"#, serde_json::to_string(&info)?);
    let for_any_client = packages
        .iter()
        .copied()
        .filter(|package| !package.record.needs_v3);
    push_packages(&mut text, for_any_client, |text, package| {
        text.push_str(fields_of(package))
    });
    let mut v3 = V3::new();
    for package in packages.iter().filter(|package| package.record.needs_v3) {
        let (extension, stem) = package.extension_and_stem();
        v3.entry(extension)
            .or_default()
            .insert(stem, parse_fields(fields_of(package)));
    }
    if !v3.is_empty() {
        text.extend([",\n\"v3\":", &serde_json::to_string(&v3)?]);
    }
    // A client that does not know `base_url` must refuse the index.
    let version = if header.base_url.is_some() { "2" } else { "1" };
    text.extend([
        ",\n\"removed\":",
        &serde_json::to_string(removed)?,
        ",\"repodata_version\":",
        version,
        "}\n",
    ]);
    Ok(text.into_bytes())
}

pub(super) fn repodata<'a>(
    subdir: &str,
    header: &Header,
    packages: &[&'a Listed<'a>],
) -> io::Result<Vec<u8>> {
    let live: Vec<_> = packages
        .iter()
        .copied()
        .filter(|package| !package.is_removed)
        .collect();
    repodata_of(subdir, header, &live, &removed(packages), |package| {
        &package.fields
    })
}

/// Repodata as the packages have it, without patches or yanks.
pub(super) fn unpatched<'a>(
    subdir: &str,
    header: &Header,
    packages: &[&'a Listed<'a>],
) -> io::Result<Vec<u8>> {
    repodata_of(subdir, header, packages, &[], |package| {
        &package.unpatched_fields
    })
}

pub(super) fn run_exports(subdir: &str, packages: &[&Listed]) -> Vec<u8> {
    let mut text = format!(r#"{{"info":{{"subdir":"{subdir}","version":1}}"#);
    push_packages(&mut text, packages.iter().copied(), |text, package| {
        text.extend(["{\"run_exports\":", &package.run_exports, "}"]);
    });
    text.push_str("}\n");
    text.into_bytes()
}

pub(super) fn contents(packages: &[&Listed]) -> io::Result<Vec<u8>> {
    let mut text = format!(r#"{{"format":{},"packages":{{"#, contents::FORMAT);
    let mut separator = "\n";
    for package in packages {
        text.extend([
            separator,
            "\"",
            package.file,
            "\":",
            &package.record.contents,
        ]);
        separator = ",\n";
    }
    let with_projects = packages
        .iter()
        .filter(|package| !package.record.projects.is_empty());
    let projects =
        BTreeMap::from_iter(with_projects.map(|package| (package.file, &package.record.projects)));
    text.extend([
        "},\n\"projects\":",
        &serde_json::to_string(&projects)?,
        "}\n",
    ]);
    compress(text.as_bytes())
}

/// `packages` are those of one name in one subdir.
pub(super) fn shard(packages: &[&Listed]) -> io::Result<Vec<u8>> {
    let mut shard = Shard::default();
    shard.removed = removed(packages);
    for package in packages.iter().filter(|package| !package.is_removed) {
        let mut fields = parse_fields(&package.fields);
        fields
            .entry("run_exports")
            .or_insert_with(|| parse_fields(&package.run_exports).into());
        shard.add(package.file, package.record.needs_v3, fields);
    }
    shard.encode()
}

#[derive(Serialize)]
struct ChannelData<'a> {
    channeldata_version: u32,
    packages: BTreeMap<&'a str, ChannelDataEntry<'a>>,
    subdirs: &'a BTreeSet<String>,
}

#[derive(Serialize)]
struct ChannelDataEntry<'a> {
    version: &'a str,
    subdirs: &'a BTreeSet<&'a str>,
    run_exports: BTreeMap<&'a str, &'a RawValue>,
    timestamp: i64,
    #[serde(flatten)]
    installation: Installation,
    #[serde(flatten)]
    about: Fields,
}

pub(super) fn channeldata(
    subdirs: &BTreeSet<String>,
    summaries: &[Summary],
) -> io::Result<Vec<u8>> {
    let mut packages = BTreeMap::new();
    for summary in summaries {
        let run_exports = summary
            .run_exports
            .iter()
            .map(|(version, json)| Ok((*version, serde_json::from_str(json)?)));
        let entry = ChannelDataEntry {
            version: &summary.newest.version,
            subdirs: &summary.subdirs,
            run_exports: run_exports.collect::<io::Result<_>>()?,
            timestamp: summary.timestamp,
            installation: summary.installation,
            about: parse_fields(&summary.newest.about),
        };
        packages.insert(summary.newest.name.as_str(), entry);
    }
    Ok(serde_json::to_vec(&ChannelData {
        channeldata_version: 1,
        packages,
        subdirs,
    })?)
}
