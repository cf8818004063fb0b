//! One of an upstream's index files in the cache.
//!
//! The upstream's bytes come first, then a description in JSON, then its length. So one rename replaces both.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use repack_channel::StoredFile;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use url::Url;

use super::contents::Contents;
use super::upstream::Upstream;
use crate::view::decoded;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Description {
    /// `None` if the upstream has no such file.
    pub sha256: Option<String>,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// Where the file said that its packages or its shards are.
    pub base_url: Option<String>,
}

impl Description {
    /// With the size of what it describes.
    fn at_end_of(file: &File) -> Option<(Self, u64)> {
        let mut length = [0; 4];
        let end = file.metadata().ok()?.len().checked_sub(4)?;
        file.read_exact_at(&mut length, end).ok()?;
        let size = end.checked_sub(u32::from_le_bytes(length).into())?;
        let mut json = vec![0; (end - size) as usize];
        file.read_exact_at(&mut json, size).ok()?;
        Some((serde_json::from_slice(&json).ok()?, size))
    }
}

pub(super) struct IndexFile {
    file: Arc<File>,
    size: u64,
    pub description: Description,
    pub contents: Arc<Contents>,
}

/// An index that has been read, and has not yet replaced the cached one.
pub(super) struct Unsaved {
    download: NamedTempFile,
    pub index: IndexFile,
}

impl Unsaved {
    pub fn save(mut self, path: &Path) -> io::Result<IndexFile> {
        let json = serde_json::to_vec(&self.index.description)?;
        let length = (json.len() as u32).to_le_bytes();
        self.download.write_all(&[&json[..], &length].concat())?;
        self.download.as_file().sync_all()?;
        fs_err::create_dir_all(path.with_file_name(""))?;
        self.download.persist(path)?;
        Ok(self.index)
    }
}

impl IndexFile {
    /// Fails unless `download` can take the place of the copy that was there `before`.
    pub fn read(
        key: &str,
        download: NamedTempFile,
        mut description: Description,
        before: Option<&Self>,
    ) -> io::Result<Unsaved> {
        let file = download.as_file().try_clone()?;
        let size = file.metadata()?.len();
        let contents = match before {
            _ if description.sha256.is_none() => Arc::new(Contents::Absent),
            Some(before) if before.description.sha256 == description.sha256 => {
                description.base_url = before.description.base_url.clone();
                before.contents.clone()
            }
            _ => {
                let contents = Contents::read(key, &file, size)?;
                if let Some(flaw) =
                    before.and_then(|before| contents.flaw_after(&before.contents, key))
                {
                    return Err(io::Error::other(flaw));
                }
                description.base_url = contents.base_url().map(str::to_owned);
                Arc::new(contents)
            }
        };
        let index = Self {
            file: Arc::new(file),
            size,
            description,
            contents,
        };
        Ok(Unsaved { download, index })
    }

    /// `None` if it is missing or damaged.
    pub fn load(key: &str, path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let (description, size) = Description::at_end_of(&file)?;
        let contents = match description.sha256 {
            Some(_) => Contents::read(key, &file, size).ok()?,
            None => Contents::Absent,
        };
        Some(Self {
            file: Arc::new(file),
            size,
            description,
            contents: Arc::new(contents),
        })
    }

    /// Whether the cache has a file at `path` that the upstream had.
    pub fn is_present_at(path: &Path) -> bool {
        let described = File::open(path)
            .ok()
            .and_then(|file| Description::at_end_of(&file));
        described.is_some_and(|(description, _)| description.sha256.is_some())
    }

    pub fn is_absent(&self) -> bool {
        self.description.sha256.is_none()
    }

    /// Where it says that its packages or its shards are, if the proxy may go there.
    pub fn base_folder(&self, upstream: &Upstream, subdir: &str) -> Option<Url> {
        upstream.folder(subdir, self.description.base_url.as_ref()?)
    }

    pub fn decoded(&self, key: &str) -> io::Result<impl BufRead> {
        decoded(key, &self.file, self.size)
    }

    /// As the upstream sent it. `None` if it has no such file.
    pub fn unchanged(&self) -> Option<StoredFile> {
        let stamp = self.description.sha256.clone()?;
        Some(StoredFile::on_disk(self.file.clone(), self.size, stamp))
    }
}
