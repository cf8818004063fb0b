//! The one edit that repack makes to a binary: its search path.

mod apply;
mod compare;
mod fingerprint;
mod image;
mod plan;

pub use apply::{RelocateError, Relocated};
pub use compare::unexplained_change;
pub use fingerprint::Part;
pub use plan::{Relocation, RelocationRequest};
