//! Telling whether two ELF files differ in more than one of repack's edits explains.

mod digests;
mod image;
mod leeway;

pub(crate) use digests::Fingerprint;
pub use digests::Part;
pub(crate) use image::Image;
pub(crate) use leeway::{Leeway, without};
