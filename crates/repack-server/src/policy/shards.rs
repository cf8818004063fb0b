//! Shards of the allowed records. Hiding a record changes its shard's hash, so the origin's own cannot be served.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::path::Path;

use rattler_digest::{Sha256, Sha256Hash, compute_bytes_digest};
use repack_channel::names::package_name;
use repack_channel::{Shard, shard_index};

use super::verdicts::Verdicts;
use crate::repodata::{self, Section};
use crate::view::View;

/// A part of a file.
#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    size: u32,
}

pub(super) struct Shards {
    pub index: View,
    /// One after another.
    all: View,
    extents: HashMap<Sha256Hash, Extent>,
}

/// Where each name's records are, each as its file name, a line break and its JSON.
type RecordsByName = BTreeMap<String, Vec<(Extent, Section)>>;

/// Repodata is not in the order of the names, and does not fit in memory.
fn spill(json: impl Read, verdicts: &Verdicts, folder: &Path) -> io::Result<(View, RecordsByName)> {
    let mut by_name = RecordsByName::new();
    let mut offset = 0;
    let records = View::write(folder, false, |out| {
        repodata::copy(json, &mut io::sink(), &|_, _| None, &mut |item| {
            if item.section != Section::Other && !verdicts.denies(item.file) {
                let text = format!("{}\n{}", item.file, item.json);
                out.write_all(text.as_bytes())?;
                let extent = Extent {
                    offset,
                    size: text.len() as u32,
                };
                by_name
                    .entry(package_name(item.file).to_lowercase())
                    .or_default()
                    .push((extent, item.section));
                offset += text.len() as u64;
            }
            Ok(false)
        })
    })?;
    Ok((records, by_name))
}

fn shard_of(records: &View, places: &[(Extent, Section)]) -> io::Result<Vec<u8>> {
    let read = |(extent, _): &(Extent, Section)| {
        String::from_utf8(records.read_at(extent.offset, extent.size as usize)?)
            .map_err(io::Error::other)
    };
    let texts = places.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    let mut shard = Shard::default();
    for (text, (_, section)) in texts.iter().zip(places) {
        let (file, json) = text.split_once('\n').unwrap_or_default();
        shard.add(file, *section == Section::V3, serde_json::from_str(json)?);
    }
    shard.encode()
}

impl Shards {
    pub fn write(
        json: impl Read,
        subdir: &str,
        verdicts: &Verdicts,
        folder: &Path,
    ) -> io::Result<Self> {
        let (records, by_name) = spill(json, verdicts, folder)?;
        let (mut extents, mut hashes) = (HashMap::new(), Vec::new());
        let mut offset = 0;
        let all = View::write(folder, false, |out| {
            for places in by_name.values() {
                let bytes = shard_of(&records, places)?;
                out.write_all(&bytes)?;
                let sha256 = compute_bytes_digest::<Sha256>(&bytes);
                extents.insert(
                    sha256,
                    Extent {
                        offset,
                        size: bytes.len() as u32,
                    },
                );
                hashes.push(hex::encode(sha256));
                offset += bytes.len() as u64;
            }
            Ok(())
        })?;
        let hashes = by_name
            .keys()
            .map(String::as_str)
            .zip(hashes.iter().map(String::as_str));
        let index = shard_index(subdir, &verdicts.header, &hashes.collect())?;
        Ok(Self {
            index: View::write(folder, false, |out| out.write_all(&index))?,
            all,
            extents,
        })
    }

    pub fn get(&self, sha256: &Sha256Hash) -> io::Result<Option<Vec<u8>>> {
        let read = |extent: &Extent| self.all.read_at(extent.offset, extent.size as usize);
        self.extents.get(sha256).map(read).transpose()
    }
}
