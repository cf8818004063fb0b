//! `PackedOutput ► TestedOutput`: trying a package as its users get it, with its dependencies in a fresh prefix.

mod environment;
mod failure;
mod load;
mod loader;
mod report;
mod request;
mod run;
mod suite_runner;
mod suites;

pub use loader::{LOADED, LoadCommand};
pub use report::{Tested, Verdict};
pub(crate) use request::TestRequest;
pub(crate) use run::TestedOutput;
pub use run::Tester;
