//! `PackedOutput ► TestedOutput`: trying a package as its users get it, with its dependencies in a fresh prefix.

mod environment;
mod failure;
mod links;
mod load;
mod loader;
mod report;
mod request;
mod run;
mod suite_runner;
mod suites;
mod together;

pub(crate) use links::linked_into;
pub use loader::{LOADED, LoadCommand};
pub use report::{Tested, Verdict};
pub(crate) use request::TestRequest;
pub(crate) use run::TestedOutput;
pub use run::Tester;
pub(crate) use together::Projects;
pub use together::{Tally, TestedTogether};
