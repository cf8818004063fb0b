//! Verdicts: from the facts of a package and of its dependencies to findings.
//!
//! To add a lint, give it a row in `lint.rs`, write its `check` in a new file here, and list that
//! in [`CHECKS`]. A check reads nothing but its [`Subject`].

mod cpu_level;
mod cuda_major;
mod dangling_links;
mod driver;
mod executable_stack;
mod gpu_floor;
mod gpu_targets_dropped;
mod library_names;
mod linked_origins;
mod loader_paths;
mod machine;
mod needed_libraries;
mod noarch;
mod page_size;
mod runtime_floors;
mod search_paths;
mod segments;
mod shared_files;
mod unused_dependencies;
mod windows_names;

pub use gpu_targets_dropped::dropped_gpu_targets;
pub use shared_files::shared_file;

use crate::lint::Finding;
use crate::subject::Subject;

const CHECKS: &[fn(&Subject) -> Vec<Finding>] = &[
    segments::check,
    machine::check,
    noarch::check,
    windows_names::check,
    shared_files::check,
    page_size::check,
    executable_stack::check,
    cpu_level::check,
    loader_paths::check,
    needed_libraries::check,
    linked_origins::check,
    search_paths::check,
    driver::check,
    unused_dependencies::check,
    dangling_links::check,
    library_names::check,
    runtime_floors::check,
    cuda_major::check,
    gpu_floor::check,
];

/// Runs every static check.
pub fn check(subject: &Subject) -> Vec<Finding> {
    CHECKS.iter().flat_map(|check| check(subject)).collect()
}
