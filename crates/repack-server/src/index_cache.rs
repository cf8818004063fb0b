//! The index files that every solve asks for, kept in memory for as long as their stamps hold.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use repack_channel::StoredFile;
use repack_channel::names::{REPODATA, REPODATA_ZST, SHARD_INDEX, file_name};
use tokio::sync::Mutex;

/// Larger files are streamed, so a subdir never holds more than three times this.
const MAX_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct IndexCache {
    by_key: Mutex<HashMap<String, CachedFile>>,
}

#[derive(Clone)]
struct CachedFile {
    stamp: String,
    bytes: Bytes,
}

impl IndexCache {
    /// The same version of the same file, read from memory if it is a small index.
    pub async fn through(&self, key: &str, file: StoredFile) -> io::Result<StoredFile> {
        let is_index = [REPODATA, REPODATA_ZST, SHARD_INDEX].contains(&file_name(key));
        if !is_index || file.size > MAX_BYTES {
            return Ok(file);
        }
        // The lock outlasts the read, so that a crowd of clients causes one read and one copy.
        let mut by_key = self.by_key.lock().await;
        if let Some(cached) = by_key.get(key)
            && cached.stamp == file.stamp
        {
            return Ok(cached.clone().into());
        }
        let cached = CachedFile::read(key, file).await?;
        by_key.insert(key.to_owned(), cached.clone());
        Ok(cached.into())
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
}

impl From<CachedFile> for StoredFile {
    fn from(CachedFile { stamp, bytes }: CachedFile) -> Self {
        let size = bytes.len() as u64;
        let read = move |range: Range<u64>| {
            let part = bytes.slice(range.start as usize..range.end as usize);
            stream::iter([Ok(part)]).boxed()
        };
        Self {
            size,
            stamp,
            read: Box::new(read),
        }
    }
}
