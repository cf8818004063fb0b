//! Fetches sources into a cache keyed by content, and unpacks them safely.

mod cache;
mod digest;
mod download;
mod error;
mod fetch;
mod git;
mod patch;
mod unpack;
mod wheel;

pub use error::Error;
pub use fetch::{Fetched, Fetcher, Progress};
pub use patch::apply_patch;
pub use unpack::{Inventory, Lease, Placement, copy_folder, place_file, place_file_through};
pub use wheel::Wheel;
