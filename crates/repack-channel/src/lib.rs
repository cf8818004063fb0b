//! A conda channel in a folder or an S3 bucket: its index and its changes.

mod channel;
mod error;
mod index;
mod lockfile;
pub mod names;
mod pages;
mod remote;
mod store;
mod verify;

pub use channel::{Channel, Outcome, Package};
pub use error::Error;
pub use index::Indexed;
pub use lockfile::{Locked, read_lock_file};
pub use remote::Remote;
pub use store::{Chunks, S3Middleware, StoredFile};
pub use verify::Verified;
