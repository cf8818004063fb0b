//! The one check of whether installing a package could touch anything outside its prefix.
//!
//! A link may point anywhere, as those of sysroots do. What is refused is to write or read through one that leads out.

mod archive;
mod environment;
mod layout;
mod metadata;
mod names;

pub(crate) use archive::walk_checked;
pub use archive::{check, check_for_listing};
pub use environment::{Culprit, Environment};
pub(crate) use names::inside;
