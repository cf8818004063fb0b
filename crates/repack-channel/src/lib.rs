//! A conda channel in a folder or an S3 bucket: its index and its changes.

mod channel;
mod entry;
mod error;
mod history;
mod index;
mod lockfile;
pub mod names;
mod package;
mod reader;
mod remote;
mod select;
mod store;
mod token;
mod verify;

pub use channel::{Channel, Planned, Terms};
pub use entry::{Entry, parse_spec};
pub use error::Error;
pub use history::Event;
pub use index::{Contents, Corrections, HeaderChanges, Indexed, PAGE_STYLE, Patch};
pub use lockfile::{Locked, read_lock_file};
pub use package::{Outcome, Package};
pub use reader::IndexReader;
pub use remote::{MAX_JSON_BYTES, PromoteRequest, Remote, SERVER_HEADER};
pub use select::{Promotion, Unmet, Wanted, prunable, unmet_without};
pub use store::{Chunks, Incoming, LocalFile, S3Middleware, StoredFile, disk};
pub use token::TokenMiddleware;
pub use verify::Verified;
