//! Variant files and the matrix that they span.

mod config;
mod matrix;

pub(crate) use config::VariantConfig;
pub use matrix::VariantFilter;
pub(crate) use matrix::rows;
