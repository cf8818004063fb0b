//! Large archives stay unpacked in the cache, because decoding them is most of a rebuild.
//!
//! The work folder gets hard links, which cost no space, and which a script can write through. So
//! one build holds an entry at a time, and every file is hashed again before the entry is reused.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rayon::prelude::*;

use super::{Inventory, Placement, copy_tree, formats, place_file};
use crate::digest::Hasher;
use crate::{Error, Fetched, Progress};

const WORTH_KEEPING_BYTES: u64 = 8 << 20;

/// Each file's sha256, mode and modification time.
type Manifest = BTreeMap<String, (String, u32, i64)>;

/// Keeps other builds away from the files that a work folder shares with the cache.
#[derive(Debug)]
pub struct Lease {
    _lock: fs_err::File,
}

fn describe(tree: &Path, path: &str, sha256: String) -> io::Result<(String, u32, i64)> {
    let file = fs_err::symlink_metadata(tree.join(path))?;
    Ok((sha256, file.mode(), file.mtime()))
}

fn intact(manifest: &Path, tree: &Path) -> Option<Manifest> {
    let manifest: Manifest = serde_json::from_slice(&fs_err::read(manifest).ok()?).ok()?;
    let now = |path: &str| {
        describe(
            tree,
            path,
            Hasher::of_file(&tree.join(path), &[])
                .ok()?
                .verify(path)
                .ok()?,
        )
        .ok()
    };
    manifest
        .iter()
        .par_bridge()
        .all(|(path, then)| now(path).as_ref() == Some(then))
        .then_some(manifest)
}

/// Like [`place_file`], by way of `cache`, which must be on the destination's file system.
pub fn place_file_through(
    cache: &Path,
    file: &Fetched,
    placement: Placement,
    progress: Progress,
) -> Result<(Inventory, Option<Lease>), Error> {
    let is_archive =
        placement.unpack && formats::by_name(placement.name).is_ok_and(|format| format.is_some());
    if !is_archive || fs_err::metadata(&file.path)?.len() < WORTH_KEEPING_BYTES {
        return Ok((place_file(file, placement, progress)?, None));
    }
    let entry = cache.join(format!(
        "{}-{}",
        file.sha256,
        if placement.hoist { "hoisted" } else { "whole" }
    ));
    let (tree, manifest_path) = (entry.join("tree"), entry.join("manifest-1.json"));
    fs_err::create_dir_all(&entry)?;
    let lock = fs_err::File::create(entry.join(".lock"))?;
    if lock.file().try_lock().is_err() {
        return Ok((place_file(file, placement, progress)?, None));
    }
    let manifest = match intact(&manifest_path, &tree) {
        Some(manifest) => manifest,
        None => {
            fs_err::write(&manifest_path, "")?;
            if tree.exists() {
                fs_err::remove_dir_all(&tree)?;
            }
            let unpacked = place_file(
                file,
                Placement {
                    destination: &tree,
                    ..placement
                },
                progress,
            )?;
            let manifest = unpacked
                .into_iter()
                .map(|(path, sha256)| Ok((path.clone(), describe(&tree, &path, sha256)?)))
                .collect::<io::Result<Manifest>>()?;
            fs_err::write(
                &manifest_path,
                serde_json::to_vec(&manifest).map_err(io::Error::from)?,
            )?;
            manifest
        }
    };
    copy_tree(
        ignore::WalkBuilder::new(&tree).standard_filters(false),
        &tree,
        placement.destination,
        |from, to, _| Ok(fs_err::hard_link(from, to)?),
    )?;
    Ok((
        manifest
            .into_iter()
            .map(|(path, (sha256, ..))| (path, sha256))
            .collect(),
        Some(Lease { _lock: lock }),
    ))
}
