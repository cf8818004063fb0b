//! The files beside a recipe, as a package stores them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use repack_http::{Secrets, without_passwords};
use repack_package::{InfoFile, InfoFiles};
use repack_recipe::Plan;

use crate::error::Result;

/// Larger files beside a recipe are sources or packages, which have no place in `info/`.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A folder that has one of these is a channel or a cache.
const DERIVED_MARKS: [&str; 2] = ["noarch/repodata.json", "CACHEDIR.TAG"];

/// Leaves out hidden files, large files and `own_folders`, and masks credentials.
pub(crate) fn recipe_files(
    plan: &Plan,
    own_folders: &[&Path],
    secrets: &Secrets,
) -> Result<InfoFiles> {
    if plan.format.is_none() {
        return Ok(InfoFiles::new());
    }
    let root = fs_err::canonicalize(plan.folder().join("."))?;
    let own_folders: Vec<_> = own_folders
        .iter()
        .filter_map(|folder| folder.canonicalize().ok())
        .collect();
    let is_left_out = |entry: &walkdir::DirEntry| {
        entry.file_name().to_string_lossy().starts_with('.')
            || DERIVED_MARKS
                .iter()
                .any(|mark| entry.path().join(mark).exists())
            || own_folders.iter().any(|folder| folder == entry.path())
    };
    let mut files = InfoFiles::new();
    let entries = walkdir::WalkDir::new(&root).into_iter();
    for entry in entries
        .filter_entry(|entry| entry.depth() == 0 || !is_left_out(entry))
        .flatten()
    {
        let metadata = entry.path().metadata().ok();
        let Some(metadata) = metadata.filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
        else {
            continue;
        };
        let path = entry
            .path()
            .strip_prefix(&root)
            .unwrap_or(entry.path())
            .to_string_lossy()
            .into_owned();
        let bytes = match String::from_utf8(fs_err::read(entry.path())?) {
            // A patch quotes other people's text, and must still apply.
            Ok(text) if path.ends_with(".patch") || path.ends_with(".diff") => {
                secrets.mask(&text).into_bytes()
            }
            Ok(text) => without_passwords(&secrets.mask(&text)).into_bytes(),
            Err(binary) => binary.into_bytes(),
        };
        let executable = metadata.permissions().mode() & 0o100 != 0;
        files.insert(path, InfoFile { bytes, executable });
    }
    Ok(files)
}
