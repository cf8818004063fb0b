//! A conda channel in a folder or an S3 bucket: its index and its changes.

mod channel;
mod effects;
mod entry;
mod error;
mod history;
mod index;
pub mod names;
mod package;
mod pending;
mod reader;
mod remote;
mod store;
mod token;
mod trash;
mod variant;
mod verify;

pub use channel::{Channel, Planned, Restored, Terms};
pub use effects::{Offer, entry_changes, hidden_among};
pub use entry::{
    Entry, INSTALLER, INTERPRETER, REVOKED_DEPENDENCY, fingerprint, name_in, parse_spec,
};
pub use error::{Error, Result};
pub use history::Event;
pub use index::{Contents, Corrections, HeaderChanges, Indexed, PAGE_STYLE, Patch};
pub use package::{Outcome, Package};
pub use reader::IndexReader;
pub use remote::{
    EmptyTrashRequest, MAX_JSON_BYTES, PromoteRequest, Remote, RestoreRequest, SERVER_HEADER,
};
pub use store::{Chunks, Incoming, LocalFile, S3Middleware, StoredFile, disk};
pub use token::TokenMiddleware;
pub use trash::Trashed;
pub use variant::{WHEEL_MARK, lineage_of, variant_of};
pub use verify::Verified;
