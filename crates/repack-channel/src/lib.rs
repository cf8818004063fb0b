//! A conda channel in a folder or an S3 bucket: its index, its changes and its server.

mod channel;
mod error;
mod index;
mod lockfile;
pub mod names;
mod pages;
mod remote;
mod serve;
mod store;
mod tokens;
mod verify;

pub use channel::{Channel, Outcome, Package};
pub use error::Error;
pub use index::Indexed;
pub use lockfile::{Locked, read_lock_file};
pub use remote::Remote;
pub use serve::{Server, ServerOptions};
pub use store::{Chunks, S3Middleware, StoredFile};
pub use tokens::{Scope, Token, Tokens};
pub use verify::Verified;
