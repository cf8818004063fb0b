//! Fetches sources into a cache keyed by content, and unpacks them safely.

mod cache;
mod digest;
mod download;
mod error;
mod fetch;
mod fetched;
mod git;
mod git_describe;
mod helper;
mod origins;
mod patch;
mod ranges;
mod unpack;

pub use digest::Expected;
pub use error::{Error, Unreached};
pub use fetch::Fetcher;
pub use fetched::{Fetched, Progress};
pub use git::Checkout;
pub use git_describe::git_variables;
pub use patch::apply_patch;
pub use ranges::RemoteFile;
pub use unpack::{
    Inventory, Lease, Placed, Placement, XZ_BYTES_PER_THREAD, copy_folder, place_file,
    place_file_through,
};
