//! Whether one file can be another, relocated.

use std::io;
use std::path::Path;

use super::fingerprint::{Fingerprint, Part};
use crate::facts::Binary;
use crate::paths::expand_origin;

/// The first part of `relocated` that differs from `original` in a way that relocation cannot explain.
pub fn unexplained_change(original: &Path, relocated: &Path) -> io::Result<Option<Part>> {
    match compare(original, relocated) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(Some(Part::Headers)),
        outcome => outcome,
    }
}

fn compare(original: &Path, relocated: &Path) -> io::Result<Option<Part>> {
    if let Some(part) = Fingerprint::of(original)?.difference(&Fingerprint::of(relocated)?) {
        return Ok(Some(part));
    }
    let (Some(before), Some(after)) = (Binary::read(original)?, Binary::read(relocated)?) else {
        return Ok(Some(Part::Headers));
    };
    // Relocation may keep an entry that points outside the prefix, but never adds one.
    let old_entries = before.search_path();
    let is_explained = |entry| expand_origin(entry, "").is_some() || old_entries.contains(&entry);
    if after.search_path().into_iter().all(is_explained) {
        Ok(None)
    } else {
        Ok(Some(Part::DynamicSection))
    }
}
