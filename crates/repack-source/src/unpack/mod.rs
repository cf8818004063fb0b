//! Putting a fetched file into the work folder. Its name decides whether it is unpacked, and its contents how.

mod compression;
mod concatenated;
mod folder;
mod formats;
mod kept;
mod lzw;
mod place;
mod tree;

pub use concatenated::XZ_BYTES_PER_THREAD;
pub use folder::copy_folder;
pub use kept::{Lease, Placed, place_file_through};
pub use place::{Placement, place_file};
pub use tree::Inventory;
