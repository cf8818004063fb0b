//! A conda channel in a folder or an S3 bucket: its index and its changes.

mod channel;
mod entry;
mod error;
mod index;
mod lockfile;
pub mod names;
mod package;
mod reader;
mod remote;
mod store;
mod token;
mod verify;

pub use channel::Channel;
pub use entry::{Entry, parse_spec};
pub use error::Error;
pub use index::{Contents, Corrections, HeaderChanges, Indexed};
pub use lockfile::{Locked, read_lock_file};
pub use package::{Outcome, Package};
pub use reader::IndexReader;
pub use remote::{Remote, SERVER_HEADER};
pub use store::{Chunks, S3Middleware, StoredFile};
pub use token::TokenMiddleware;
pub use verify::Verified;
