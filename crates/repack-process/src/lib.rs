//! The one place where repack starts other programs.

mod lines;
mod process;
mod runner;

pub use process::{Inherit, Process};
pub use runner::{Captured, Runner};
