//! Where a channel's files are kept. Every write is whole or absent.

mod folder;
mod presign;
mod s3;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use futures::stream::BoxStream;
use tempfile::NamedTempFile;

pub(crate) use folder::Folder;
pub use presign::S3Middleware;
pub(crate) use s3::Bucket;

use crate::error::Result;

/// Changes whenever a file's contents may have.
pub(crate) type Stamp = String;

/// The entries of one folder.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    pub files: BTreeMap<String, Stamp>,
    pub folders: Vec<String>,
}

/// What a write expects to find.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Expect<'a> {
    Anything,
    Absent,
    Stamp(&'a str),
}

impl<'a> Expect<'a> {
    pub fn seen(stamp: Option<&'a Stamp>) -> Self {
        stamp.map_or(Self::Absent, |stamp| Self::Stamp(stamp))
    }
}

/// A stored file on this machine's disk.
pub(crate) struct Local {
    pub path: PathBuf,
    _copy: Option<NamedTempFile>,
}

pub(crate) type Chunks = BoxStream<'static, std::io::Result<Bytes>>;

/// One version of a file, ready to be sent.
pub(crate) struct Opened {
    pub size: u64,
    pub stamp: Stamp,
    pub read: Box<dyn FnOnce(Range<u64>) -> Chunks + Send>,
}

/// Keys are relative paths with `/`. A write whose expectation fails is `Error::Raced`.
#[async_trait::async_trait]
pub(crate) trait Store: Send + Sync {
    /// Readies the store for writing. Without a lock, writers are kept apart by their expectations.
    fn begin(&self) -> Result<Option<fs_err::File>>;
    /// Empty for a folder that does not exist.
    fn list(&self, folder: &str) -> Result<Listing>;
    fn stamp(&self, key: &str) -> Result<Option<Stamp>>;
    fn read(&self, key: &str) -> Result<Option<Vec<u8>>>;
    fn local(&self, key: &str) -> Result<Local>;
    fn write(&self, key: &str, bytes: &[u8], expect: Expect) -> Result<Stamp>;
    /// A `disposable` file may be moved instead of copied.
    fn upload(&self, key: &str, file: &Path, disposable: bool, expect: Expect) -> Result<Stamp>;
    fn delete(&self, key: &str) -> Result<()>;
    /// A place to receive the package `file`, with that name at the end of its own.
    fn incoming(&self, file: &str) -> Result<NamedTempFile>;
    async fn open(&self, key: &str) -> Result<Option<Opened>>;
}
