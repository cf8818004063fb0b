//! Which CUDA an archive is for.

use repack_audit::Contents;
use repack_gpu::cuda;
use repack_wheels::Required;

/// `names` are its project's, its file's and its requirements', in that order. They outrank what its files suggest.
pub(crate) fn major_of<'a>(
    mut names: impl Iterator<Item = &'a str>,
    contents: &Contents,
) -> Option<u32> {
    let binaries = contents.binaries.values();
    let mut libraries = binaries.flat_map(|binary| binary.soname.iter().chain(&binary.needed));
    let mut folders = contents
        .paths
        .iter()
        .map(|path| repack_audit::folder_of(path));
    names
        .find_map(cuda::major_in_name)
        .or_else(|| libraries.find_map(|library| cuda::major_of_library(library)))
        .or_else(|| folders.find_map(cuda::major_in_name))
}

/// `nvidia-cudnn-cu12` is `cudnn`.
pub(crate) fn plain_name(project: &str) -> &str {
    let suffix = project
        .rsplit_once("-cu")
        .filter(|(_, major)| major.parse::<u32>().is_ok());
    suffix
        .map_or(project, |(stem, _)| stem)
        .trim_start_matches("nvidia-")
}

pub(crate) fn is_nvidias(required: &Required) -> bool {
    required.project.starts_with("nvidia-")
}
