//! Reading an upstream's answer as the index file that was asked for, which a gateway's error page is not.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};

use repack_channel::names::{REPODATA, REPODATA_ZST, SHARD_INDEX, UNPATCHED, file_name};
use serde::de::IgnoredAny;

use super::listing::Listing;
use super::shards::ShardIndex;
use crate::view::decoded;

/// A channel's other JSON files each have one of these keys.
const KEYS_OF_OTHERS: [&str; 5] = [
    "packages",
    "packages.conda",
    "notices",
    "patch_instructions_version",
    "channeldata_version",
];
/// Repodata with no other keys than these lists nothing.
const KEYS_OF_BLANK: [&str; 3] = ["info", "removed", "repodata_version"];

pub(super) enum Contents {
    /// The upstream has no such file.
    Absent,
    Repodata(Listing),
    ShardIndex(ShardIndex),
    Other,
}

fn keys(json: impl Read) -> io::Result<Vec<String>> {
    let object: BTreeMap<String, IgnoredAny> = serde_json::from_reader(json)?;
    Ok(object.into_keys().collect())
}

fn lacks_keys(keys: &[String]) -> io::Error {
    io::Error::other(format!("its keys are {keys:?}"))
}

impl Contents {
    pub fn read(key: &str, file: &File, size: u64) -> io::Result<Self> {
        let bytes = || decoded(key, file, size);
        match file_name(key) {
            SHARD_INDEX => Ok(Self::ShardIndex(ShardIndex::read(bytes()?)?)),
            // CEP 36 lets an empty file stand for an empty subdir.
            REPODATA if size == 0 => Ok(Self::Repodata(Listing::default())),
            REPODATA | REPODATA_ZST | UNPATCHED => {
                let listing = Listing::read(bytes()?)?;
                if listing.is_blank() {
                    let keys = keys(bytes()?)?;
                    if !keys.iter().all(|key| KEYS_OF_BLANK.contains(&key.as_str())) {
                        return Err(lacks_keys(&keys));
                    }
                }
                Ok(Self::Repodata(listing))
            }
            _ => {
                let keys = keys(bytes()?)?;
                match keys
                    .iter()
                    .any(|key| KEYS_OF_OTHERS.contains(&key.as_str()))
                {
                    true => Ok(Self::Other),
                    false => Err(lacks_keys(&keys)),
                }
            }
        }
    }

    /// Why this cannot be the next version of the file at `key`, if it cannot.
    pub fn flaw_after(&self, before: &Self, key: &str) -> Option<&'static str> {
        let (Self::Repodata(new), Self::Repodata(old)) = (self, before) else {
            return None;
        };
        let subdir = key.split('/').next()?;
        // People write `{}` for a new subdir, but an indexer that empties one writes its maps.
        if new.is_blank() && !old.is_empty() {
            return Some("it is blank");
        }
        let has_moved = (old.is_of(subdir), new.is_of(subdir)) == (Some(true), Some(false));
        has_moved.then_some("it is another subdir's")
    }

    pub fn lists_packages(&self) -> bool {
        matches!(self, Self::Repodata(listing) if !listing.is_empty())
    }

    /// Where the file says that its packages are, or for a shard index its shards.
    pub fn base_url(&self) -> Option<&str> {
        match self {
            Self::Repodata(listing) => listing.info.as_ref()?.base_url.as_deref(),
            Self::ShardIndex(index) => Some(&index.info.shards_base_url),
            Self::Absent | Self::Other => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn read(key: &str, text: &str) -> io::Result<Contents> {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(text.as_bytes(), 0).unwrap();
        Contents::read(key, &file, text.len() as u64)
    }

    #[test]
    fn only_what_reads_as_the_index_is_one() {
        for (key, text, expected) in [
            (REPODATA, "", true),
            (REPODATA, "{}", true),
            (REPODATA, r#"{"info": {"subdir": "noarch"}}"#, true),
            (REPODATA, r#"{"packages": {}, "signatures": {}}"#, true),
            (REPODATA, r#"{"errors": [{"status": 503}]}"#, false),
            (REPODATA, r#"{"info": {}, "message": "later"}"#, false),
            (REPODATA, r#"{"packages": {"a-1-0.tar.bz2": {"#, false),
            (REPODATA, "[]", false),
            (REPODATA, "null", false),
            (REPODATA_ZST, "", false),
            (REPODATA_ZST, "{}", false),
            (SHARD_INDEX, "<html>", false),
            ("channeldata.json", r#"{"packages": {}}"#, true),
            ("channeldata.json", r#"{"error": "later"}"#, false),
            ("notices.json", r#"{"notices": []}"#, true),
        ] {
            assert_eq!(read(key, text).is_ok(), expected, "{key}: {text}");
        }
    }

    #[test]
    fn neither_a_blank_answer_nor_another_subdirs_empties_a_subdir() {
        let md5 = "0".repeat(32);
        let full = format!(r#"{{"packages": {{"a-1-0.tar.bz2": {{"md5": "{md5}"}}}}}}"#);
        let [full, blank, emptied] =
            [&full, "{}", r#"{"packages": {}}"#].map(|text| read(REPODATA, text).unwrap());
        let flaw = |new: &Contents, old| new.flaw_after(old, "noarch/repodata.json");
        assert_eq!(flaw(&blank, &full), Some("it is blank"));
        assert_eq!([flaw(&emptied, &full), flaw(&blank, &emptied)], [None; 2]);
        let of = |subdir| {
            read(
                REPODATA,
                &format!(r#"{{"info": {{"subdir": "{subdir}"}}}}"#),
            )
            .unwrap()
        };
        let (own, other) = (of("noarch"), of("win-64"));
        assert!(flaw(&other, &own).is_some() && flaw(&own, &other).is_none());
    }
}
