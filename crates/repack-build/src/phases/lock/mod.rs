//! `Plan ► LockedPlan`: making every choice. Solving and fetching do not need each other, and run side by side.

mod recipe_files;
mod repeat;
mod solve;
mod solved;

pub(crate) use recipe_files::recipe_files;
pub use repeat::Recorded;
pub(crate) use repeat::{Pins, only_recorded_variants};
pub(crate) use solve::{SolveRequest, solve};
pub(crate) use solved::{SolvedOutput, SolvedPlan, SolvedStep, local_record};
