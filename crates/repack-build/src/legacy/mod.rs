//! The phases of a build, in order:
//!
//! ```text
//! fetch ∥ solve ► script ► relocate, audit ► pack ► test ► publish
//! ```

mod audit;
mod builder;
mod cache;
mod error;
mod findings;
mod info;
mod install;
mod order;
mod origins;
mod pack;
mod prefix;
mod previous;
mod publish;
mod relocate;
mod resolve;
mod run;
mod script;
mod select;
mod sources;
mod testing;
mod workshop;

pub use audit::Supplied;
pub use builder::{Builder, Built, BuiltPackage, Options};
pub use cache::{Cache, Part};
pub use error::{Error, Failure};
pub use order::in_dependency_order;
pub use origins::Proof;
pub use publish::Placed;
pub use testing::{LOADED, Tested, Verdict};
pub use workshop::{Access, Reporter, Workshop};
