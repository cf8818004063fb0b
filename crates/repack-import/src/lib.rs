//! The front end that makes plans from wheels, and the test of their stack.
//!
//! ```text
//! Requirements ► resolve ──┬► Choice ► Import ► repack_build::Stack ► test ► channel
//! Lock ────────────────────┘
//! ```

mod choosing;
mod error;
mod fates;
mod import;
mod plan;
mod project;
mod reach;
mod upstream;

pub use choosing::{indexes_of_pip, resolve};
pub use error::Error;
pub use import::{Fate, Import, ImportRequest, Row};
