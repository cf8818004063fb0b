//! Writes recipes from vendors' manifests and archives, and moves them to newer releases. Uses no network.

mod archive;
mod draft;
mod error;
mod identity;
mod layout;
mod manifest;
mod needs;
mod redist;
mod update;

pub use archive::Archive;
pub use draft::Draft;
pub use error::Error;
pub use identity::Identity;
pub use manifest::Manifest;
pub use update::{LookUp, Release, Updated, update};
