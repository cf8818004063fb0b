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
mod sidecar;
mod stack;
mod store;
mod trash;
mod variant;
mod verify;
mod version_window;

pub use channel::{Attested, Channel, Planned, PublishOptions, Restored};
pub use effects::{Offer, entry_changes, hidden_among};
pub use entry::{
    COMES_WITH_PYTHON, Entry, INSTALLER, INTERPRETER, REVOKED_DEPENDENCY, fingerprint, name_in,
    parse_spec,
};
pub use error::{Error, Result, TAKEN_HINT};
pub use history::Event;
pub use index::{
    Contents, Corrections, Header, HeaderChanges, Indexed, PAGE_STYLE, Patch, Projects, Review,
    Shard, parse_projects, shard_index,
};
pub use package::{Outcome, Package};
pub use reader::{FILTERED_HEADER, IndexReader, UNFILTERED_HEADER};
pub use sidecar::attestations_beside;
pub use stack::{StackChange, pins, stack_changes};
pub use store::{Chunks, Incoming, LocalFile, S3Middleware, StoredFile, disk};
pub use trash::Trashed;
pub use variant::has_same_hash;
pub use variant::{STACK_MARK, WHEEL_MARK, is_imported, lineage_of, variant_of};
pub use verify::Verified;
pub use version_window::version_window;
