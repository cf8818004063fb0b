//! The library's file patterns as ours.

use rattler_build_recipe::stage1::{AllOrGlobVec, GlobVec, GlobWithSource};

use crate::glob::Globs;

fn compiled(list: &[GlobWithSource]) -> Globs {
    Globs::compiled(list.iter().map(|glob| (glob.source(), glob.glob())))
}

pub(super) fn globs(list: &GlobVec) -> Globs {
    compiled(list.include_globs()).without(compiled(list.exclude_globs()))
}

pub(super) fn all_or(list: &AllOrGlobVec) -> Globs {
    match list {
        AllOrGlobVec::All(all) => Globs::all_or_none(*all),
        AllOrGlobVec::SpecificPaths(list) => globs(list),
    }
}

/// `build/files` or a `filter`, in which a list of only exclusions starts from every file.
pub(super) fn selected_files(list: Option<&GlobVec>) -> Globs {
    match list {
        Some(list) if list.include_globs().is_empty() && !list.is_empty() => {
            Globs::all_or_none(true).without(compiled(list.exclude_globs()))
        }
        Some(list) => globs(list),
        None => Globs::all_or_none(true),
    }
}
