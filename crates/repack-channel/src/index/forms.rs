//! The bytes of each form of the index.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rattler_conda_types::Version;
use serde::Serialize;
use serde_bytes::ByteBuf;
use serde_json::{Map, Value, json};

use super::{Listed, object};

/// Both package maps, one entry a line. File names hold nothing that JSON would escape.
fn document<'a>(
    info: Value,
    packages: impl Iterator<Item = &'a Listed<'a>> + Clone,
    entry: impl Fn(&'a Listed) -> [&'a str; 3],
    rest: &str,
) -> Vec<u8> {
    let mut text = format!("{{\"info\":{info}");
    for (map, is_conda) in [("packages", false), ("packages.conda", true)] {
        text.extend([",\n\"", map, "\":{"]);
        for (index, package) in packages
            .clone()
            .filter(|package| package.file.ends_with(".conda") == is_conda)
            .enumerate()
        {
            text.extend([
                if index == 0 { "\n\"" } else { ",\n\"" },
                package.file,
                "\":",
            ]);
            text.extend(entry(package));
        }
        text.push('}');
    }
    text.extend([rest, "}\n"]);
    text.into_bytes()
}

fn removed<'a>(packages: &[&Listed<'a>]) -> Vec<&'a str> {
    packages
        .iter()
        .filter(|package| package.is_removed)
        .map(|package| package.file)
        .collect()
}

pub(super) fn repodata(subdir: &str, packages: &[&Listed]) -> Vec<u8> {
    let rest = format!(
        ",\n\"removed\":{},\"repodata_version\":1",
        json!(removed(packages))
    );
    document(
        json!({ "subdir": subdir }),
        packages
            .iter()
            .copied()
            .filter(|package| !package.is_removed),
        |package| ["", &package.fields, ""],
        &rest,
    )
}

pub(super) fn unpatched(subdir: &str, packages: &[&Listed]) -> Vec<u8> {
    document(
        json!({ "subdir": subdir }),
        packages.iter().copied(),
        |package| ["", &package.record.fields, ""],
        ",\n\"removed\":[],\"repodata_version\":1",
    )
}

pub(super) fn run_exports(subdir: &str, packages: &[&Listed]) -> Vec<u8> {
    document(
        json!({ "subdir": subdir, "version": 1 }),
        packages.iter().copied(),
        |package| ["{\"run_exports\":", &package.record.run_exports, "}"],
        "",
    )
}

/// Mostly hashes: higher levels gain a few percent for several times the work.
pub(super) fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(bytes, 3)
}

#[derive(Serialize)]
#[serde(untagged)]
enum Field {
    Json(Value),
    Checksum(ByteBuf),
}

pub(super) fn shard(packages: &[&Listed]) -> io::Result<Vec<u8>> {
    #[derive(Serialize, Default)]
    struct Shard<'a> {
        packages: BTreeMap<&'a str, BTreeMap<String, Field>>,
        #[serde(rename = "packages.conda")]
        conda_packages: BTreeMap<&'a str, BTreeMap<String, Field>>,
        removed: Vec<&'a str>,
    }
    let field = |(key, value): (String, Value)| {
        let checksum = value
            .as_str()
            .filter(|_| key == "md5" || key == "sha256")
            .and_then(|digits| hex::decode(digits).ok());
        (
            key,
            checksum.map_or(Field::Json(value), |bytes| Field::Checksum(bytes.into())),
        )
    };
    let mut shard = Shard {
        removed: removed(packages),
        ..Shard::default()
    };
    for package in packages.iter().filter(|package| !package.is_removed) {
        let exports = (
            "run_exports".to_owned(),
            object(&package.record.run_exports).into(),
        );
        let map = if package.file.ends_with(".conda") {
            &mut shard.conda_packages
        } else {
            &mut shard.packages
        };
        map.insert(
            package.file,
            [exports]
                .into_iter()
                .chain(object(&package.fields))
                .map(field)
                .collect(),
        );
    }
    compress(&rmp_serde::to_vec_named(&shard).map_err(io::Error::other)?)
}

pub(super) fn shard_index(subdir: &str, shards: &[(&str, &str)]) -> io::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct ShardIndex<'a> {
        version: u32,
        info: Value,
        shards: BTreeMap<&'a str, ByteBuf>,
    }
    let created_at = jiff::Timestamp::now()
        .strftime("%Y-%m-%dT%H:%M:%SZ")
        .to_string();
    let info = json!({ "subdir": subdir, "base_url": "", "shards_base_url": "./shards/", "created_at": created_at });
    let shards = shards
        .iter()
        .map(|(name, sha256)| (*name, hex::decode(sha256).unwrap_or_default().into()))
        .collect();
    compress(
        &rmp_serde::to_vec_named(&ShardIndex {
            version: 1,
            info,
            shards,
        })
        .map_err(io::Error::other)?,
    )
}

/// One name's entry in `channeldata.json` and on the front page.
#[derive(Serialize)]
pub(crate) struct Summary<'a> {
    #[serde(skip)]
    pub name: &'a str,
    pub version: &'a str,
    pub subdirs: BTreeSet<&'a str>,
    run_exports: BTreeMap<&'a str, Map<String, Value>>,
    #[serde(flatten)]
    pub about: Map<String, Value>,
}

impl Listed<'_> {
    /// Greater for newer packages.
    pub fn recency(&self) -> (Option<Version>, u64) {
        (self.record.version.parse().ok(), self.record.build_number)
    }
}

impl<'a> Summary<'a> {
    /// `None` if every package of the name is yanked.
    pub(super) fn of(packages: &[&'a Listed]) -> Option<Self> {
        let live = || packages.iter().filter(|package| !package.is_removed);
        let newest = live().max_by_key(|package| package.recency())?.record;
        let exporters = live()
            .map(|package| package.record)
            .filter(|record| record.run_exports != "{}");
        Some(Self {
            name: &newest.name,
            version: &newest.version,
            subdirs: live().map(|package| package.subdir).collect(),
            run_exports: exporters
                .map(|record| (record.version.as_str(), object(&record.run_exports)))
                .collect(),
            about: object(&newest.about),
        })
    }
}

pub(super) fn channeldata(
    subdirs: &BTreeSet<String>,
    summaries: &[Summary],
) -> io::Result<Vec<u8>> {
    let packages: BTreeMap<_, _> = summaries
        .iter()
        .map(|summary| (summary.name, summary))
        .collect();
    Ok(serde_json::to_vec(
        &json!({ "channeldata_version": 1, "packages": packages, "subdirs": subdirs }),
    )?)
}
