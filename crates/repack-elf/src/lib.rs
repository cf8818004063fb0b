//! Reading parts of a large ELF file, and telling whether two differ in more than one of repack's edits explains.

pub mod bytes;
mod fingerprint;
mod image;
mod tolerance;

pub use fingerprint::{Fingerprint, Part};
pub use image::{Image, holds_address};
pub use tolerance::{Tolerance, without};
