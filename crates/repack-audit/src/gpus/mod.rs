//! The GPUs that a user names, and the code that each can run.

mod gpu;
mod names;
mod selection;

pub use gpu::Gpu;
pub use names::UnknownGpu;
pub use selection::Gpus;
