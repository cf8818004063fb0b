//! Rewriting a binary's search path.

mod apply;
mod compare;
mod plan;

pub use apply::{RelocateError, Relocated};
pub use compare::unexplained_change;
pub(crate) use compare::unexplained_search_path;
pub use plan::{Relocation, RelocationRequest};
