//! Writes recipes from vendors' manifests and archives, and moves them to newer releases. Uses no network.

mod archive;
mod archive_recipe;
mod cuda;
mod draft;
mod drafted;
mod error;
mod identity;
mod layout;
mod manifest;
mod merge;
mod needs;
mod redist;
mod underlinking;
mod update;
mod wheel_metadata;

pub use archive::{Archive, Download};
pub use draft::Draft;
pub use drafted::{Choices, Drafted, Redrafted};
pub use error::Error;
pub use identity::Identity;
pub use manifest::Manifest;
pub use needs::{Sibling, Suppliers};
pub use update::{LookUp, Release, Updated, update};
