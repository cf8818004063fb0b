//! The bytes of each form of the index.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Serialize;
use serde_bytes::ByteBuf;
use serde_json::Value;

use super::installation::Installation;
use super::listed::Listed;
use super::record::{Fields, parse_fields};
use super::summary::Summary;

/// Appends both package maps, one entry a line.
///
/// Entries are already JSON, so they are copied rather than serialized. File names and subdirs hold nothing
/// that JSON would escape.
fn push_packages<'a>(
    text: &mut String,
    packages: impl Iterator<Item = &'a &'a Listed<'a>> + Clone,
    push_entry: impl Fn(&mut String, &Listed),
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

pub(super) fn repodata(subdir: &str, packages: &[&Listed]) -> io::Result<Vec<u8>> {
    let mut text = format!(r#"{{"info":{{"subdir":"{subdir}"}}"#);
    let live = packages.iter().filter(|package| !package.is_removed);
    push_packages(&mut text, live, |text, package| {
        text.push_str(&package.fields);
    });
    let removed = serde_json::to_string(&removed(packages))?;
    text.extend([",\n\"removed\":", &removed, ",\"repodata_version\":1}\n"]);
    Ok(text.into_bytes())
}

/// Repodata as the packages have it, without patches or yanks.
pub(super) fn unpatched(subdir: &str, packages: &[&Listed]) -> Vec<u8> {
    let mut text = format!(r#"{{"info":{{"subdir":"{subdir}"}}"#);
    push_packages(&mut text, packages.iter(), |text, package| {
        text.push_str(&package.record.fields);
    });
    text.push_str(",\n\"removed\":[],\"repodata_version\":1}\n");
    text.into_bytes()
}

pub(super) fn run_exports(subdir: &str, packages: &[&Listed]) -> Vec<u8> {
    let mut text = format!(r#"{{"info":{{"subdir":"{subdir}","version":1}}"#);
    push_packages(&mut text, packages.iter(), |text, package| {
        text.extend(["{\"run_exports\":", &package.run_exports, "}"]);
    });
    text.push_str("}\n");
    text.into_bytes()
}

/// Mostly hashes: higher levels gain a few percent for several times the work.
pub(super) fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(bytes, 3)
}

fn compressed_msgpack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    compress(&rmp_serde::to_vec_named(value).map_err(io::Error::other)?)
}

#[derive(Serialize)]
struct Shard<'a> {
    packages: BTreeMap<&'a str, ShardEntry>,
    #[serde(rename = "packages.conda")]
    conda_packages: BTreeMap<&'a str, ShardEntry>,
    removed: Vec<&'a str>,
}

type ShardEntry = BTreeMap<String, ShardField>;

#[derive(Serialize)]
#[serde(untagged)]
enum ShardField {
    Json(Value),
    Checksum(ByteBuf),
}

impl ShardField {
    /// A shard has its checksums as bytes, where repodata has hexadecimal digits.
    fn new(key: &str, value: Value) -> Self {
        if matches!(key, "md5" | "sha256")
            && let Some(digits) = value.as_str()
            && let Ok(bytes) = hex::decode(digits)
        {
            return Self::Checksum(bytes.into());
        }
        Self::Json(value)
    }
}

fn shard_entry(package: &Listed) -> ShardEntry {
    let run_exports = parse_fields(&package.run_exports);
    let mut entry = ShardEntry::new();
    entry.insert("run_exports".into(), ShardField::Json(run_exports.into()));
    for (key, value) in parse_fields(&package.fields) {
        let field = ShardField::new(&key, value);
        entry.insert(key, field);
    }
    entry
}

/// `packages` are those of one name in one subdir.
pub(super) fn shard(packages: &[&Listed]) -> io::Result<Vec<u8>> {
    let mut shard = Shard {
        packages: BTreeMap::new(),
        conda_packages: BTreeMap::new(),
        removed: removed(packages),
    };
    for package in packages.iter().filter(|package| !package.is_removed) {
        let map = if package.is_conda() {
            &mut shard.conda_packages
        } else {
            &mut shard.packages
        };
        map.insert(package.file, shard_entry(package));
    }
    compressed_msgpack(&shard)
}

#[derive(Serialize)]
struct ShardIndex<'a> {
    version: u32,
    info: ShardIndexInfo<'a>,
    shards: BTreeMap<&'a str, ByteBuf>,
}

#[derive(Serialize)]
struct ShardIndexInfo<'a> {
    subdir: &'a str,
    base_url: &'a str,
    shards_base_url: &'a str,
    created_at: String,
}

/// `hashes` has the sha256 of each name's shard.
pub(super) fn shard_index(subdir: &str, hashes: &BTreeMap<&str, &str>) -> io::Result<Vec<u8>> {
    let now = jiff::Timestamp::now();
    let shards = hashes
        .iter()
        .map(|(name, sha256)| (*name, hex::decode(sha256).unwrap_or_default().into()));
    compressed_msgpack(&ShardIndex {
        version: 1,
        info: ShardIndexInfo {
            subdir,
            base_url: "",
            shards_base_url: "./shards/",
            created_at: now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        },
        shards: shards.collect(),
    })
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
    run_exports: BTreeMap<&'a str, Fields>,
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
            .map(|(version, json)| (*version, parse_fields(json)));
        let entry = ChannelDataEntry {
            version: &summary.newest.version,
            subdirs: &summary.subdirs,
            run_exports: run_exports.collect(),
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
