//! A file of any store, for sending.

use std::ops::Range;

use bytes::Bytes;
use futures::stream::BoxStream;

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
