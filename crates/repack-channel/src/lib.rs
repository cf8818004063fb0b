//! A conda channel in a folder or an S3 bucket: its index and its changes.

mod channel;
mod effects;
mod entry;
mod error;
mod history;
mod index;
mod lockfile;
pub mod names;
mod package;
mod pending;
mod reader;
mod remote;
mod select;
mod store;
mod token;
mod trash;
mod verify;

pub use channel::{Channel, Planned, Restored, Terms};
pub use effects::{Offer, entry_changes, hidden_among};
pub use entry::{Entry, INSTALLER, INTERPRETER, fingerprint, name_in, parse_spec};
pub use error::Error;
pub use history::Event;
pub use index::{Contents, Corrections, HeaderChanges, Indexed, PAGE_STYLE, Patch};
pub use lockfile::{Locked, read_lock_file};
pub use package::{Outcome, Package};
pub use reader::IndexReader;
pub use remote::{
    EmptyTrashRequest, MAX_JSON_BYTES, PromoteRequest, Remote, RestoreRequest, SERVER_HEADER,
};
pub use select::{Promotion, Retention, Unmet, WHEEL_MARK, Wanted, unmet_by_trash, unmet_without};
pub use store::{Chunks, Incoming, LocalFile, S3Middleware, StoredFile, disk};
pub use token::TokenMiddleware;
pub use trash::Trashed;
pub use verify::Verified;
