//! The index files that every solve asks for, held in memory for as long as their stamps hold.

use std::collections::HashMap;
use std::io;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;

use crate::names::{REPODATA, REPODATA_ZST, SHARD_INDEX};
use crate::store::{Stamp, StoredFile};

/// Larger files are streamed, so a subdir never holds more than three times this.
const MAX_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(super) struct Held(Mutex<HashMap<String, (Stamp, Bytes)>>);

impl Held {
    /// The same version of the same file, read from memory if it is a small index.
    pub async fn through(&self, key: &str, file: StoredFile) -> io::Result<StoredFile> {
        let name = key.rsplit('/').next().unwrap_or(key);
        if file.size > MAX_BYTES || ![REPODATA, REPODATA_ZST, SHARD_INDEX].contains(&name) {
            return Ok(file);
        }
        // The lock outlasts the read, so that a crowd of clients causes one read and one copy.
        let mut files = self.0.lock().await;
        let bytes = match files.get(key).filter(|(stamp, _)| *stamp == file.stamp) {
            Some((_, bytes)) => bytes.clone(),
            None => {
                let bytes = Bytes::from(
                    (file.read)(0..file.size)
                        .try_collect::<Vec<_>>()
                        .await?
                        .concat(),
                );
                if bytes.len() as u64 != file.size {
                    return Err(io::Error::other(format!(
                        "{key} changed while it was being read"
                    )));
                }
                files.insert(key.to_owned(), (file.stamp.clone(), bytes.clone()));
                bytes
            }
        };
        let read = move |range: std::ops::Range<u64>| {
            futures::stream::iter([Ok(bytes.slice(range.start as usize..range.end as usize))])
                .boxed()
        };
        Ok(StoredFile {
            size: file.size,
            stamp: file.stamp,
            read: Box::new(read),
        })
    }
}
