//! Where a channel's files are kept. Every write is whole or absent.

pub mod disk;
mod folder;
mod incoming;
mod interface;
mod s3;
mod stored_file;

pub(crate) use folder::Folder;
pub use incoming::Incoming;
pub use interface::LocalFile;
pub(crate) use interface::{Exclusion, Expect, Stamp, Store, Transfer};
pub use s3::S3Middleware;
pub(crate) use s3::{Bucket, Lease};
pub use stored_file::{Chunks, StoredFile};
