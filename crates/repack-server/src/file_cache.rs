//! The files that every solve asks for, and small packages, kept in memory for as long as their stamps hold.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, PoisonError, RwLock};

use bytes::Bytes;
use futures::TryStreamExt;
use repack_channel::names::{REPODATA, REPODATA_ZST, SHARD_INDEX, file_name};
use repack_channel::{Channel, StoredFile};

/// Larger files are streamed.
const MAX_INDEX_BYTES: u64 = 4 << 20;
const MAX_OTHER_BYTES: u64 = 64 << 10;
/// A channel's cache then starts empty again.
const MAX_TOTAL_BYTES: usize = 32 << 20;
/// For the key, the stamp and the map.
const ENTRY_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct FileCache {
    files: RwLock<Files>,
    /// Held while an index is read, so that a crowd of clients causes one read and one copy.
    reading_index: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Files {
    by_key: HashMap<String, Arc<CachedFile>>,
    bytes: usize,
}

struct CachedFile {
    stamp: String,
    bytes: Bytes,
}

impl FileCache {
    fn get(&self, key: &str) -> Option<Arc<CachedFile>> {
        let files = self.files.read().unwrap_or_else(PoisonError::into_inner);
        files.by_key.get(key).cloned()
    }

    /// The file, if one look at its metadata shows that it is the cached one.
    pub fn unchanged(&self, channel: &Channel, key: &str) -> Option<StoredFile> {
        let cached = self.get(key)?;
        (channel.local_stamp(key)? == cached.stamp).then(|| cached.to_send())
    }

    /// The same version of the same file, read from memory if it is small.
    pub async fn through(&self, key: &str, file: StoredFile) -> io::Result<StoredFile> {
        let is_index = [REPODATA, REPODATA_ZST, SHARD_INDEX].contains(&file_name(key));
        let _turn = match file.size {
            ..=MAX_INDEX_BYTES if is_index => Some(self.reading_index.lock().await),
            ..=MAX_OTHER_BYTES => None,
            _ => return Ok(file),
        };
        if let Some(cached) = self.get(key).filter(|cached| cached.stamp == file.stamp) {
            return Ok(cached.to_send());
        }
        let cached = Arc::new(CachedFile::read(key, file).await?);
        let mut files = self.files.write().unwrap_or_else(PoisonError::into_inner);
        if files.bytes > MAX_TOTAL_BYTES {
            *files = Files::default();
        }
        files.bytes += cached.cost();
        let replaced = files.by_key.insert(key.to_owned(), cached.clone());
        files.bytes -= replaced.map_or(0, |replaced| replaced.cost());
        Ok(cached.to_send())
    }
}

impl CachedFile {
    async fn read(key: &str, file: StoredFile) -> io::Result<Self> {
        let chunks: Vec<_> = (file.read)(0..file.size).try_collect().await?;
        let bytes = Bytes::from(chunks.concat());
        if bytes.len() as u64 != file.size {
            let cause = format!("{key} changed while it was being read");
            return Err(io::Error::other(cause));
        }
        Ok(Self {
            stamp: file.stamp,
            bytes,
        })
    }

    fn cost(&self) -> usize {
        self.bytes.len() + ENTRY_BYTES
    }

    fn to_send(&self) -> StoredFile {
        StoredFile::with_stamp(self.bytes.clone(), self.stamp.clone())
    }
}
