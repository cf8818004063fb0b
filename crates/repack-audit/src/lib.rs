//! Facts about binaries, verdicts on them, and the two edits that repack makes. Nothing here starts a process.

mod checks;
mod contents;
mod facts;
mod floors;
mod gpus;
mod lint;
mod loader;
mod paths;
mod relocate;
mod slim;
mod subject;
mod summary;
mod system;

pub use checks::{check, dropped_gpu_targets, shared_file};
pub use contents::Contents;
pub use facts::{Binary, Format, GpuTarget, Need, Release, gpu_targets};
pub use floors::{CUDA_TOOLKITS, declared_floor};
pub use gpus::{Gpu, GpuCoverage, Gpus, Support, UnknownGpu};
pub use lint::{Finding, Lint, Severity};
pub use loader::linked_packages;
pub use paths::{
    folder_of, has_library_name, is_in_system_folder, is_only_for_linking, name_of, relative_path,
};
pub use relocate::{RelocateError, Relocated, Relocation, RelocationRequest, unexplained_change};
pub use repack_elf::Part;
pub use slim::{GpuCode, Saving, SlimError, Slimmed, unexplained_by_slimming};
pub use subject::{Subject, Supplier};
pub use summary::BinarySummary;
pub use system::{cuda_major, is_driver_library, is_provided, may_define};
