//! `PackedOutput ► TestedOutput`: trying a package as its users get it, with its dependencies in a fresh prefix.

mod load;
mod loader;
mod report;

pub use loader::{LOADED, LoadCommand};
pub use report::{Tested, Verdict};
