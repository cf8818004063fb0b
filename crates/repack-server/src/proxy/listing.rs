//! The checksums in an upstream's repodata. conda-forge's has hundreds of megabytes, so little else is kept.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufReader, Read};

use rattler_digest::{
    Md5, Md5Hash, Sha256, Sha256Hash, compute_bytes_digest, parse_digest_from_hex,
};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Checksum {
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Expected {
    pub checksum: Checksum,
    pub size: Option<u64>,
}

/// Takes a third of the memory of the name.
type NameHash = [u8; 16];

fn hash(name: &str) -> NameHash {
    let mut start = NameHash::default();
    start.copy_from_slice(&compute_bytes_digest::<Sha256>(name)[..size_of::<NameHash>()]);
    start
}

/// One of repodata's maps, sorted. Entries without a checksum are left out, since they cannot be checked.
#[derive(Default)]
struct Packages(Vec<(NameHash, Expected)>);

impl Packages {
    fn get(&self, name: &str) -> Option<Expected> {
        let position = self.0.binary_search_by_key(&hash(name), |(name, _)| *name);
        position.ok().map(|position| self.0[position].1)
    }
}

#[derive(Deserialize)]
struct Entry {
    sha256: Option<String>,
    md5: Option<String>,
    size: Option<u64>,
}

impl<'de> Visitor<'de> for Packages {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of packages")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, Entry { sha256, md5, size })) = map.next_entry::<String, _>()? {
            let sha256 = sha256.and_then(|hex| parse_digest_from_hex::<Sha256>(&hex));
            let md5 = || md5.and_then(|hex| parse_digest_from_hex::<Md5>(&hex));
            if let Some(checksum) = sha256
                .map(Checksum::Sha256)
                .or_else(|| md5().map(Checksum::Md5))
            {
                self.0.push((hash(&name), Expected { checksum, size }));
            }
        }
        self.0.sort_unstable_by_key(|(name, _)| *name);
        self.0.shrink_to_fit();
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
    info: Option<Info>,
    packages: Packages,
    #[serde(rename = "packages.conda")]
    conda_packages: Packages,
    v3: V3,
    removed: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Info {
    base_url: Option<String>,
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
        Ok(serde_json::from_reader(BufReader::with_capacity(
            1 << 17,
            json,
        ))?)
    }

    pub fn get(&self, file: &str) -> Option<Expected> {
        match file.strip_suffix(".conda") {
            Some(stem) => self
                .conda_packages
                .get(file)
                .or_else(|| self.v3.conda.get(stem)),
            None => self
                .packages
                .get(file)
                .or_else(|| self.v3.tar_bz2.get(file.strip_suffix(".tar.bz2")?)),
        }
    }

    pub fn is_yanked(&self, file: &str) -> bool {
        self.removed.contains(file)
    }

    pub fn base_url(&self) -> Option<&str> {
        self.info.as_ref()?.base_url.as_deref()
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
            let checksum = listing.get(file).map(|listed| listed.checksum.to_string());
            assert_eq!(checksum.as_ref(), expected, "{file}");
        }
        assert!(Listing::read(&b"<html>"[..]).is_err());
    }
}
