//! What a binary says about itself. Only headers and tables are read, never the whole file.

mod binary;
mod damaged;
mod dynamic;
mod elf;
mod pe;
mod read;
mod release;
mod versions;

pub use binary::{Binary, Format, gpu_targets};
pub(crate) use binary::{SearchPathSlot, SegmentFault, Stack};
pub use release::{Need, Release};
pub(crate) use versions::Runtime;
