//! Verdicts: from the facts of a package and of its dependencies to findings.

mod floors;
mod gpu;
mod linking;
mod links;
mod loader;
mod structure;

use std::collections::BTreeSet;

use rattler_conda_types::Subdir;

pub use gpu::dropped_gpu_targets;
pub use linking::linked_packages;

use crate::{Contents, Finding};

/// A package of the solved run environment.
#[derive(Debug, Clone)]
pub struct Supplier {
    /// Its name.
    pub name: String,
    /// Whether the audited package depends on it by name, or through a package with no files.
    pub is_direct: bool,
    /// Whether it is a dependency only because a host requirement exports it.
    pub is_exported: bool,
    /// Its paths.
    pub files: BTreeSet<String>,
}

/// A package to audit.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    /// Its name.
    pub name: &'a str,
    /// The platform that its binaries must run on; noarch accepts any.
    pub target: Subdir,
    /// Its files.
    pub contents: &'a Contents,
    /// Its run dependencies.
    pub depends: &'a [String],
    /// What those solve to, or why that is not known.
    pub suppliers: Result<&'a [Supplier], &'a str>,
    /// The CUDA major of the variant.
    pub cuda_major: Option<u32>,
    /// The oldest compute capability, times ten, that must work.
    pub gpu_floor: Option<u32>,
}

/// Runs every static check.
pub fn check(subject: &Subject) -> Vec<Finding> {
    let checks = [
        structure::check,
        linking::check,
        links::check,
        floors::check,
        gpu::check,
    ];
    checks.iter().flat_map(|check| check(subject)).collect()
}
