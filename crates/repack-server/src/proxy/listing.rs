//! The checksums in an upstream's repodata. conda-forge's has hundreds of megabytes, so little else is kept.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufReader, Read};

use rattler_digest::{Md5Hash, Sha256, Sha256Hash, compute_bytes_digest};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::shards::MAX_SHARD_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Checksum {
    Sha256(Sha256Hash),
    /// Old packages have no other.
    Md5(Md5Hash),
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::Sha256(digest) => hex::encode(digest),
            Self::Md5(digest) => hex::encode(digest),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Expected {
    pub checksum: Checksum,
    pub size: Option<u64>,
}

/// Takes a third of the memory of the name.
pub(crate) type NameHash = [u8; 16];

pub(crate) fn name_hash(name: &str) -> NameHash {
    let mut start = NameHash::default();
    start.copy_from_slice(&compute_bytes_digest::<Sha256>(name)[..size_of::<NameHash>()]);
    start
}

/// One of repodata's maps, sorted. Entries without a checksum are left out, since they cannot be checked.
#[derive(Default)]
struct Packages {
    expected: Vec<(NameHash, Expected)>,
    /// Most packages have none.
    sidecars: Vec<(NameHash, Sha256Hash)>,
}

fn find<T: Copy>(sorted: &[(NameHash, T)], name: &NameHash) -> Option<T> {
    let position = sorted.binary_search_by_key(name, |(name, _)| *name);
    position.ok().map(|position| sorted[position].1)
}

impl Packages {
    fn get(&self, name: &str) -> Option<(Expected, Option<Sha256Hash>)> {
        let name = name_hash(name);
        Some((find(&self.expected, &name)?, find(&self.sidecars, &name)))
    }
}

/// Hexadecimal in JSON, and mostly raw in a shard. `None` if it is no digest of `N` bytes.
pub(super) struct Digest<const N: usize>(pub Option<[u8; N]>);

impl<'de, const N: usize> Deserialize<'de> for Digest<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        let mut digest = [0; N];
        Ok(Self(match hex::decode_to_slice(&bytes, &mut digest) {
            Ok(()) => Some(digest),
            Err(_) => bytes[..].try_into().ok(),
        }))
    }
}

#[derive(Deserialize)]
struct Entry {
    sha256: Option<Digest<32>>,
    md5: Option<Digest<16>>,
    size: Option<u64>,
    attestations_sha256: Option<Digest<32>>,
}

impl<'de> Visitor<'de> for Packages {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of packages")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((
            name,
            Entry {
                sha256,
                md5,
                size,
                attestations_sha256,
            },
        )) = map.next_entry::<String, _>()?
        {
            let sha256 = sha256.and_then(|digest| Some(Checksum::Sha256(digest.0?.into())));
            let md5 = md5.and_then(|digest| Some(Checksum::Md5(digest.0?.into())));
            if let Some(checksum) = sha256.or(md5) {
                self.expected
                    .push((name_hash(&name), Expected { checksum, size }));
            }
            if let Some(Digest(Some(sidecar))) = attestations_sha256 {
                self.sidecars.push((name_hash(&name), sidecar.into()));
            }
        }
        self.expected.sort_unstable_by_key(|(name, _)| *name);
        self.expected.shrink_to_fit();
        self.sidecars.sort_unstable_by_key(|(name, _)| *name);
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Packages {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    pub info: Option<Info>,
    packages: Option<Packages>,
    #[serde(rename = "packages.conda")]
    conda_packages: Option<Packages>,
    v3: Option<V3>,
    removed: BTreeSet<String>,
}

#[derive(Deserialize)]
pub(super) struct Info {
    pub subdir: Option<String>,
    pub base_url: Option<String>,
    channel_relations: Option<IgnoredAny>,
}

/// By file name without its extension.
#[derive(Default, Deserialize)]
#[serde(default)]
struct V3 {
    conda: Packages,
    #[serde(rename = "tar.bz2")]
    tar_bz2: Packages,
}

impl Listing {
    pub fn read(json: impl Read) -> io::Result<Self> {
        Ok(serde_json::from_reader(json)?)
    }

    pub fn read_shard(compressed: &[u8]) -> io::Result<Self> {
        let msgpack = zstd::Decoder::new(compressed)?.take(MAX_SHARD_BYTES);
        rmp_serde::from_read(BufReader::new(msgpack)).map_err(io::Error::other)
    }

    /// With the sha256 of its sidecar, if it has one.
    pub fn get(&self, file: &str) -> Option<(Expected, Option<Sha256Hash>)> {
        let v3 = self.v3.as_ref();
        let (classic, v3, stem) = match file.strip_suffix(".conda") {
            Some(stem) => (&self.conda_packages, v3.map(|v3| &v3.conda), stem),
            None => (
                &self.packages,
                v3.map(|v3| &v3.tar_bz2),
                file.strip_suffix(".tar.bz2")?,
            ),
        };
        let classic = classic.as_ref().and_then(|packages| packages.get(file));
        classic.or_else(|| v3?.get(stem))
    }

    pub fn is_yanked(&self, file: &str) -> bool {
        self.removed.contains(file)
    }

    /// Whether it has no map of packages at all.
    pub fn is_blank(&self) -> bool {
        self.packages.is_none() && self.conda_packages.is_none() && self.v3.is_none()
    }

    pub fn is_of(&self, subdir: &str) -> Option<bool> {
        Some(self.info.as_ref()?.subdir.as_ref()? == subdir)
    }

    pub fn is_empty(&self) -> bool {
        let v3 = self.v3.iter().flat_map(|v3| [&v3.conda, &v3.tar_bz2]);
        let mut maps = self.packages.iter().chain(&self.conda_packages).chain(v3);
        maps.all(|packages| packages.expected.is_empty())
    }

    /// Whether it has an address that is not true at the proxy.
    pub fn names_places(&self) -> bool {
        let names = |info: &Info| info.base_url.is_some() || info.channel_relations.is_some();
        self.info.as_ref().is_some_and(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_found_in_any_map_by_its_best_checksum() {
        let (sha256, md5) = ("0a".repeat(32), "0b".repeat(16));
        let json = serde_json::json!({
            "packages": {"old-1-0.tar.bz2": {"md5": md5}, "bare-1-0.tar.bz2": {"size": 1}},
            "packages.conda": {"a-1-0.conda": {"md5": md5, "sha256": sha256, "depends": []}},
            "v3": {"conda": {"new-1-0": {"sha256": sha256}}, "whl": {}},
        });
        let listing = Listing::read(json.to_string().as_bytes()).unwrap();
        for (file, expected) in [
            ("old-1-0.tar.bz2", Some(&md5)),
            ("a-1-0.conda", Some(&sha256)),
            ("new-1-0.conda", Some(&sha256)),
            ("bare-1-0.tar.bz2", None),
            ("a-1-0.tar.bz2", None),
        ] {
            let checksum = listing
                .get(file)
                .map(|(listed, _)| listed.checksum.to_string());
            assert_eq!(checksum.as_ref(), expected, "{file}");
        }
        assert!(Listing::read(&b"<html>"[..]).is_err());
    }
}
