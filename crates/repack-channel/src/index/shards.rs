//! Sharded repodata (CEP 16): a shard for each package name, and an index of their hashes.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::Value;

use super::fields::Fields;
use super::header::{Header, Relations};

/// Mostly hashes: higher levels gain a few percent for several times the work.
pub(super) fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(bytes, 3)
}

fn compressed_msgpack(value: &impl Serialize) -> io::Result<Vec<u8>> {
    compress(&rmp_serde::to_vec_named(value).map_err(io::Error::other)?)
}

#[derive(Default, Serialize)]
pub struct Shard<'a> {
    packages: BTreeMap<&'a str, Entry>,
    #[serde(rename = "packages.conda")]
    conda_packages: BTreeMap<&'a str, Entry>,
    /// By extension, and then by file name without it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    v3: BTreeMap<&'a str, BTreeMap<&'a str, Entry>>,
    pub(super) removed: Vec<&'a str>,
}

type Entry = BTreeMap<String, Field>;

#[derive(Serialize)]
#[serde(untagged)]
enum Field {
    Json(Value),
    Checksum(ByteBuf),
}

impl Field {
    /// A shard has its checksums as bytes, where repodata has hexadecimal digits.
    fn new(key: &str, value: Value) -> Self {
        if matches!(key, "md5" | "sha256" | "attestations_sha256")
            && let Some(digits) = value.as_str()
            && let Ok(bytes) = hex::decode(digits)
        {
            return Self::Checksum(bytes.into());
        }
        Self::Json(value)
    }
}

impl<'a> Shard<'a> {
    /// `fields` are the file's entry in repodata.
    pub fn add(&mut self, file: &'a str, is_v3: bool, fields: Fields) {
        let entry = fields.into_iter().map(|(key, value)| {
            let field = Field::new(&key, value);
            (key, field)
        });
        let (stem, extension) = match file.strip_suffix(".tar.bz2") {
            Some(stem) => (stem, "tar.bz2"),
            None => file.rsplit_once('.').unwrap_or_default(),
        };
        match extension {
            _ if is_v3 => self
                .v3
                .entry(extension)
                .or_default()
                .insert(stem, entry.collect()),
            "conda" => self.conda_packages.insert(file, entry.collect()),
            _ => self.packages.insert(file, entry.collect()),
        };
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        compressed_msgpack(self)
    }
}

#[derive(Serialize)]
struct ShardIndex<'a> {
    version: u32,
    info: Info<'a>,
    shards: BTreeMap<&'a str, ByteBuf>,
}

#[derive(Serialize)]
struct Info<'a> {
    subdir: &'a str,
    base_url: &'a str,
    shards_base_url: &'a str,
    created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    channel_relations: Option<Relations>,
}

/// `hashes` has the sha256 of each name's shard.
pub fn shard_index(
    subdir: &str,
    header: &Header,
    hashes: &BTreeMap<&str, &str>,
) -> io::Result<Vec<u8>> {
    let now = jiff::Timestamp::now();
    let shards = hashes
        .iter()
        .map(|(name, sha256)| (*name, hex::decode(sha256).unwrap_or_default().into()));
    compressed_msgpack(&ShardIndex {
        version: 1,
        info: Info {
            subdir,
            base_url: header.base_url.as_deref().unwrap_or_default(),
            channel_relations: header.relations(),
            shards_base_url: "./shards/",
            created_at: now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        },
        shards: shards.collect(),
    })
}

/// Whether two shard indexes list the same, whenever they were written.
pub(super) fn have_same_shards(one: &[u8], other: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Listing {
        shards: BTreeMap<String, ByteBuf>,
    }
    let shards = |bytes: &[u8]| {
        let index: Listing = rmp_serde::from_slice(&zstd::decode_all(bytes).ok()?).ok()?;
        Some(index.shards)
    };
    shards(one).is_some_and(|one| Some(one) == shards(other))
}
