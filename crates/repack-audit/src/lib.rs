//! Facts about binaries, verdicts on them, and the one edit that repack makes. Nothing here runs a binary.

mod checks;
mod contents;
mod facts;
mod lint;
mod paths;
mod relocate;
mod system;

pub use checks::{Subject, Supplier, check, dropped_gpu_targets, linked_packages};
pub use contents::Contents;
pub use facts::{Binary, Format, GpuTarget, Need, Release, gpu_targets};
pub use lint::{Finding, Lint, Severity};
pub use paths::{folder_of, name_of, relative_path};
pub use relocate::{RelocateError, Relocation, RelocationRequest, code_digest};
pub use system::{cuda_major, is_driver_library, is_provided};
