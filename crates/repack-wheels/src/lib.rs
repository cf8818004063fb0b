//! The front end that makes plans from wheels, and the test of their stack.
//!
//! ```text
//! Requirements ► resolve ──┬► Choice ► Import ► repack_build::Stack ► test ► channel
//! Lock ────────────────────┘
//! ```

mod choice;
mod error;
mod fates;
mod import;
mod indexes;
mod listing;
mod local_wheels;
mod lock;
mod metadata;
mod modules;
mod needs;
mod plan;
mod project;
mod reach;
mod required;
mod requirements;
mod resolve;
mod tags;
mod target;
mod test;
mod upstream;
mod version;

pub use choice::Choice;
pub use error::Error;
pub use import::{Fate, Import, ImportRequest, Row};
pub use indexes::Indexes;
pub use lock::{Lock, is_lock_file};
pub use metadata::{Description, License};
pub use required::{Required, required_by};
pub use requirements::Requirements;
pub use resolve::resolve;
pub use target::{PythonRelease, Target};
pub use test::{Tally, Tested, test};
