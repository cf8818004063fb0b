//! The GPUs that a user names, and the code that each can run.

mod coverage;
mod gpu;
mod names;
mod selection;

pub use coverage::{GpuCoverage, Support};
pub use gpu::Gpu;
pub use names::UnknownGpu;
pub use selection::Gpus;
