//! One of an upstream's index files in the cache.
//!
//! The bytes to be served come first, then a description in JSON, then its length. So one rename replaces both.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use repack_channel::StoredFile;
use repack_channel::names::{REPODATA, REPODATA_ZST, SHARD_INDEX, UNPATCHED, file_name};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::listing::Listing;
use super::rewrite;

/// Several times conda-forge's largest.
pub(super) const MAX_INDEX_BYTES: u64 = 2 << 30;
const MAX_SHARD_INDEX_BYTES: u64 = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Description {
    /// Of the file as the upstream sent it. `None` if the upstream has none.
    pub sha256: Option<String>,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// Where the file said that its packages or its shards are.
    pub base_url: Option<String>,
}

pub(super) struct IndexFile {
    file: Arc<File>,
    size: u64,
    pub description: Description,
    /// For the forms of repodata.
    pub listing: Option<Arc<Listing>>,
}

fn decoded<'a>(key: &str, mut file: &'a File, size: u64) -> io::Result<Box<dyn Read + 'a>> {
    file.rewind()?;
    if key.ends_with(".zst") {
        return Ok(Box::new(
            zstd::Decoder::new(file.take(size))?.take(MAX_INDEX_BYTES),
        ));
    }
    Ok(Box::new(file.take(size)))
}

fn is_repodata(key: &str) -> bool {
    [REPODATA, REPODATA_ZST, UNPATCHED].contains(&file_name(key))
}

impl IndexFile {
    /// Checks a download, so that a gateway's error page cannot replace a good index, and moves it to `path`.
    ///
    /// `before` spares reading the same bytes again.
    pub fn keep(
        key: &str,
        mut download: NamedTempFile,
        mut description: Description,
        before: Option<&Self>,
        path: &Path,
    ) -> io::Result<Self> {
        let is_repeated = |before: &&Self| {
            before.description.sha256 == description.sha256 && before.description.base_url.is_none()
        };
        let listing = match before.filter(is_repeated) {
            Some(before) => before.listing.clone(),
            None if description.sha256.is_none() => None,
            None => Self::prepare(key, download.as_file_mut(), &mut description)?,
        };
        let size = download.seek(io::SeekFrom::End(0))?;
        let json = serde_json::to_vec(&description)?;
        download.write_all(&[&json[..], &(json.len() as u32).to_le_bytes()].concat())?;
        download.as_file().sync_all()?;
        fs_err::create_dir_all(path.with_file_name(""))?;
        Ok(Self {
            file: Arc::new(download.persist(path)?),
            size,
            description,
            listing,
        })
    }

    /// Rewrites the file if it names other places.
    fn prepare(
        key: &str,
        file: &mut File,
        description: &mut Description,
    ) -> io::Result<Option<Arc<Listing>>> {
        let contents = || decoded(key, file, u64::MAX);
        let mut listing = None;
        let mut rewritten = None;
        if is_repodata(key) {
            let read = listing.insert(Arc::new(Listing::read(contents()?)?));
            if let Some(base_url) = read.base_url() {
                description.base_url = Some(base_url.to_owned());
                rewritten = Some(rewrite::repodata(contents()?)?);
            }
        } else if file_name(key) == SHARD_INDEX {
            let (bytes, base_url) =
                rewrite::shard_index(BufReader::new(contents()?.take(MAX_SHARD_INDEX_BYTES)))?;
            description.base_url = Some(base_url);
            rewritten = Some(bytes);
        } else {
            serde_json::from_reader::<_, IgnoredAny>(BufReader::new(contents()?))?;
        }
        if let Some(mut bytes) = rewritten {
            if key.ends_with(".zst") {
                bytes = zstd::bulk::compress(&bytes, 3)?;
            }
            file.set_len(0)?;
            file.write_all_at(&bytes, 0)?;
        }
        Ok(listing)
    }

    /// `None` if it is missing or damaged.
    pub fn load(key: &str, path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let mut length = [0; 4];
        let end = file
            .metadata()
            .ok()?
            .len()
            .checked_sub(length.len() as u64)?;
        file.read_exact_at(&mut length, end).ok()?;
        let size = end.checked_sub(u32::from_le_bytes(length).into())?;
        (&file).seek(io::SeekFrom::Start(size)).ok()?;
        let description: Description =
            serde_json::from_reader(BufReader::new((&file).take(end - size))).ok()?;
        let mut listing = None;
        if is_repodata(key) && description.sha256.is_some() {
            listing = Some(Arc::new(
                Listing::read(decoded(key, &file, size).ok()?).ok()?,
            ));
        }
        Some(Self {
            file: Arc::new(file),
            size,
            description,
            listing,
        })
    }

    /// `None` if the upstream has no such file.
    pub fn to_send(&self) -> Option<StoredFile> {
        let stamp = self.description.sha256.clone()?;
        Some(StoredFile::on_disk(self.file.clone(), self.size, stamp))
    }
}
