//! Which CUDA an archive is for.

use std::sync::LazyLock;

use regex::Regex;
use repack_audit::Contents;

/// As in `nvidia-nccl-cu12`, `nvidia/cu13/lib`, `a-1.0_cuda12-archive` and `libcudnn9-cuda-12`.
static MAJOR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[-_/+.])cu(?:da[-_]?)?(?<major>1\d)(?:$|[-_/+.])").expect("a valid pattern")
});

fn major_in(text: &str) -> Option<u32> {
    MAJOR.captures(text)?["major"].parse().ok()
}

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
        .find_map(major_in)
        .or_else(|| libraries.find_map(|library| repack_audit::cuda_major(library)))
        .or_else(|| folders.find_map(major_in))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_major_in_any_of_nvidias_ways() {
        for (name, expected) in [
            ("nvidia-nccl-cu12", Some(12)),
            ("nvidia/cu13/lib", Some(13)),
            ("a-1.0_cuda11-archive.tar.xz", Some(11)),
            ("libcudnn9-cuda-12_9.1-1_amd64.deb", Some(12)),
            ("libicu12", None),
            ("nvidia-cuda-nvcc", None),
        ] {
            assert_eq!(major_in(name), expected, "{name}");
        }
    }
}
