//! The virtual packages that a recipe wants read from its binaries.

use std::collections::BTreeMap;

use rattler_conda_types::package::IndexJson;
use repack_audit::{Binary, Contents};
use repack_gpu::cuda::ARCH_PACKAGE;
use repack_recipe::Binaries;

use super::runtimes::with_runtimes;
use super::suppliers::names_in;

pub(super) fn cuda_major(variant: &BTreeMap<String, String>) -> Option<u32> {
    variant
        .get("cuda_compiler_version")?
        .split('.')
        .next()?
        .parse()
        .ok()
}

/// A bound that the recipe states wins.
pub(super) fn with_derived_floors(
    mut index: IndexJson,
    settings: &Binaries,
    contents: &Contents,
) -> IndexJson {
    if settings.derive_runtimes {
        index.depends = with_runtimes(&index.depends, index.subdir.as_deref(), contents);
    }
    if settings.derive_glibc
        && !names_in(&index.depends).contains("__glibc")
        && let Some(need) = contents.binaries.values().filter_map(Binary::glibc).max()
    {
        index
            .depends
            .push(format!("__glibc >={},<3.0.a0", need.release));
        index.depends.sort();
    }

    if settings.derive_cuda_arch
        && !names_in(&index.constrains).contains(ARCH_PACKAGE)
        && let Some(oldest) = oldest_gpu_served(contents)
    {
        let floor = settings.gpu_floor.unwrap_or(oldest);
        index
            .constrains
            .push(format!("{ARCH_PACKAGE} >={}.{}", floor / 10, floor % 10));
        index.constrains.sort();
    }
    index
}

/// The oldest GPU that every library has code for. Programs count only where no library has any, since they are often samples.
fn oldest_gpu_served(contents: &Contents) -> Option<u32> {
    let binaries = contents.binaries.values();
    let libraries = binaries.clone().filter(|binary| binary.is_library);
    libraries
        .filter_map(Binary::oldest_gpu)
        .max()
        .or_else(|| binaries.filter_map(Binary::oldest_gpu).min())
}
