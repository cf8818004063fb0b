//! A conda channel in a folder or an S3 bucket: its index and its changes.

mod channel;
mod error;
mod index;
mod lockfile;
pub mod names;
mod package;
mod remote;
mod store;
mod verify;

pub use channel::Channel;
pub use error::Error;
pub use index::{Corrections, HeaderChanges, Indexed};
pub use lockfile::{Locked, read_lock_file};
pub use package::{Outcome, Package};
pub use remote::{Remote, SERVER_HEADER};
pub use store::{Chunks, S3Middleware, StoredFile};
pub use verify::Verified;
