//! Running several jobs side by side, with the result of running them in turn.

mod order;
mod run;

pub use order::in_dependency_order;
pub use run::{Built, Observer, Outcome, build_all};
