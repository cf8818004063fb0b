//! Whether one file can be another, relocated.

use std::io;
use std::path::Path;

use repack_elf::{Fingerprint, Part, Tolerance};

use crate::facts::Binary;
use crate::paths::expand_origin;

/// The first part of `relocated` that differs from `original` in a way that relocation cannot explain.
pub fn unexplained_change(original: &Path, relocated: &Path) -> io::Result<Option<Part>> {
    Part::or_damaged(compare(original, relocated))
}

fn compare(original: &Path, relocated: &Path) -> io::Result<Option<Part>> {
    let fingerprint = |file| Fingerprint::of(file, &Tolerance::for_relocation());
    match fingerprint(original)?.difference(&fingerprint(relocated)?) {
        None => unexplained_search_path(original, relocated),
        part => Ok(part),
    }
}

/// Relocation may keep an entry that points outside the prefix, but never adds one.
pub(crate) fn unexplained_search_path(
    original: &Path,
    relocated: &Path,
) -> io::Result<Option<Part>> {
    let (Some(before), Some(after)) = (Binary::read(original)?, Binary::read(relocated)?) else {
        return Ok(Some(Part::Headers));
    };
    let old_entries = before.search_path();
    let is_explained = |entry| expand_origin(entry, "").is_some() || old_entries.contains(&entry);
    if after.search_path().into_iter().all(is_explained) {
        Ok(None)
    } else {
        Ok(Some(Part::DynamicSection))
    }
}
