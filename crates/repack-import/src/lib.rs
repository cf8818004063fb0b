//! The front end that makes plans from wheels, and first builds those that a project lacks.
//!
//! ```text
//! Requirements ► resolve ──┬► Choice ► Import ► a Plan for each converted wheel, and one for the stack
//! Lock ────────────────────┘
//! ```

mod choosing;
mod compatibility;
mod completeness;
mod conda_part;
mod cuda_major;
mod error;
mod fetching;
mod hidden;
mod import;
mod naming;
mod output_channel;
mod plan;
mod project;
mod providers;
mod reading;
mod rivals;
mod shared_files;
mod source;
mod stack;
mod stack_test;
mod upstream;

pub use choosing::{Pip, newest_python_patch};
pub use conda_part::CondaEnvironment;
pub use error::Error;
pub use import::{Import, ImportRequest, Member, Provision, Row};
pub use source::SourceBuilder;
pub use stack::{Stack, check_stack_name};
