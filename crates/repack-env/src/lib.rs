//! Solves and installs conda environments with rattler, and runs scripts in them.

mod error;
mod install;
mod script;
mod solve;
mod tools;

pub use error::Error;
pub use install::Links;
pub use script::{Finished, Shell};
pub use solve::{Environments, Solve};
pub use tools::Tool;
