//! The CUDA major that each wheel of a stack is tied to.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::PackageName;
use repack_audit::{folder_of, name_of};
use repack_gpu::cuda;
use repack_wheels::is_extension_module;

use crate::project::{Project, Projects};

/// An environment has one `cuda-version`. Wheels of a lower major bring their own libraries, and the higher one's
/// driver runs them, so they get no bound.
pub(crate) fn cuda_majors(projects: &Projects) -> BTreeMap<&PackageName, u32> {
    let all = projects.iter();
    let mut majors =
        BTreeMap::from_iter(all.filter_map(|(name, project)| Some((name, major_of(project)?))));
    let highest = majors.values().copied().max();
    majors.retain(|_, major| Some(*major) == highest);
    majors
}

/// The only one that the names of the wheel, of its folders or of its libraries speak of.
fn major_of(project: &Project) -> Option<u32> {
    let version = project.version().to_string();
    let names = [project.name().as_ref(), &version].map(cuda::major_in_name);
    let folders = project.libraries().map(folder_of).map(cuda::major_in_name);
    // A Python module is not tied by a private copy, as Triton has of CUPTI.
    let has_extension = project.libraries().any(is_extension_module);
    let offered = project.libraries().filter(|_| !has_extension).map(name_of);
    only(names)
        .or_else(|| only(folders))
        .or_else(|| only(offered.map(cuda::major_of_library)))
}

fn only(majors: impl IntoIterator<Item = Option<u32>>) -> Option<u32> {
    let majors = BTreeSet::from_iter(majors.into_iter().flatten());
    majors.first().copied().filter(|_| majors.len() == 1)
}
