//! The one edit that repack makes to a binary: its search path.

mod apply;
mod digest;
mod plan;

pub use apply::RelocateError;
pub use digest::code_digest;
pub use plan::{Relocation, RelocationRequest};
