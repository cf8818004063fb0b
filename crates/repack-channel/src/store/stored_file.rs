//! A file of any store, for sending.

use std::ops::Range;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

/// The bytes of a file, a piece at a time.
pub type Chunks = BoxStream<'static, std::io::Result<Bytes>>;

/// One version of a channel's file, ready to be sent.
pub struct StoredFile {
    /// In bytes.
    pub size: u64,
    /// Changes whenever the contents may have.
    pub stamp: String,
    /// Gives bytes of this version or an error, even if the file has been replaced since.
    pub read: Box<dyn FnOnce(Range<u64>) -> Chunks + Send>,
}

impl StoredFile {
    /// Its stamp is its hash.
    pub fn in_memory(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        let stamp = repack_digest::sha256_of_bytes(&bytes);
        Self::with_stamp(bytes, stamp)
    }

    pub fn with_stamp(bytes: Bytes, stamp: String) -> Self {
        Self {
            size: bytes.len() as u64,
            stamp,
            read: Box::new(move |range| {
                stream::iter([Ok(bytes.slice(range.start as usize..range.end as usize))]).boxed()
            }),
        }
    }
}
