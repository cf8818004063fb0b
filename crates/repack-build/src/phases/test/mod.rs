//! `PackedOutput ► TestedOutput`: trying a package as its users get it, with its dependencies in a fresh prefix.

mod environment;
mod load;
mod loader;
mod report;
mod run;
mod suites;

pub use loader::{LOADED, LoadCommand};
pub use report::{Tested, Verdict};
pub use run::Tester;
pub(crate) use run::{TestRequest, TestedOutput};
