//! The cache's layout, and the scratch folders in it.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::legacy::error::{Error, Failure, Result};

const LOCK: &str = ".lock";
const KEPT: &str = ".kept";
/// How many unpacked archives, payloads and failed builds stay; each can be gigabytes.
const RECENT: usize = 4;

/// The folder for everything that can be fetched or made again.
#[derive(Debug, Clone)]
pub struct Cache(pub PathBuf);

/// One folder of the cache.
#[derive(Debug, Clone)]
pub struct Part {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub holds: &'static str,
    /// Its size, with hard-linked files counted once.
    pub bytes: u64,
}

/// The first three are pruned without `all`: they need no download to come back.
const PARTS: [(&str, &str); 8] = [
    ("work", "the folders of running and failed builds"),
    ("unpacked", "recent archives, unpacked"),
    ("payloads", "recent packages, for rebuilds"),
    ("sources", "downloads, by checksum"),
    ("packages", "dependencies"),
    ("tools", "helper programs"),
    ("repodata", "channel indexes"),
    ("metadata", "dependencies' file lists and run exports"),
];

/// A folder that is removed when dropped, unless it is kept.
#[derive(Debug)]
pub(crate) struct Scratch {
    pub path: PathBuf,
    _lock: fs_err::File,
}

/// Also removes what a script made read-only.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(file) if !file.is_dir() => fs_err::remove_file(path),
        Ok(_) => fs_err::remove_dir_all(path).or_else(|_| {
            for folder in walkdir::WalkDir::new(path)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_dir())
            {
                fs_err::set_permissions(folder.path(), PermissionsExt::from_mode(0o700))?;
            }
            fs_err::remove_dir_all(path)
        }),
    }
}

/// Removes `entry` unless a running build holds its lock.
fn remove_unless_held(entry: &Path) -> io::Result<()> {
    match std::fs::File::open(entry.join(LOCK)) {
        Ok(lock) if lock.try_lock().is_err() => Ok(()),
        _lock => remove(entry),
    }
}

impl Cache {
    pub(crate) fn part(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    fn entries(&self, part: &str) -> Vec<PathBuf> {
        std::fs::read_dir(self.part(part))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect()
    }

    fn lock_file(&self, name: &str) -> io::Result<fs_err::File> {
        fs_err::create_dir_all(&self.0)?;
        fs_err::File::create(self.0.join(name))
    }

    /// Held by every process that uses the cache, so that pruning cannot pull files from under it.
    pub(crate) fn share(&self) -> io::Result<fs_err::File> {
        let lock = self.lock_file("use.lock")?;
        lock.file().lock_shared().map(|()| lock)
    }

    /// A new scratch folder. What killed builds left, and what is no longer recent, goes first.
    pub(crate) fn scratch(&self, name: &str) -> io::Result<Scratch> {
        // A folder has no lock of its own for a moment after it is made.
        let sweeping = self.lock_file("sweep.lock")?;
        sweeping.file().lock()?;
        let (failed, abandoned): (Vec<_>, Vec<_>) = self
            .entries("work")
            .into_iter()
            .partition(|folder| folder.join(KEPT).exists());
        let stale = [failed, self.entries("unpacked"), self.entries("payloads")]
            .into_iter()
            .flat_map(|mut entries| {
                entries.sort_by_cached_key(|entry| {
                    std::cmp::Reverse(
                        entry
                            .join(LOCK)
                            .metadata()
                            .or(entry.metadata())
                            .and_then(|used| used.modified())
                            .ok(),
                    )
                });
                entries.into_iter().skip(RECENT)
            });
        // What cannot be removed costs only space.
        abandoned
            .into_iter()
            .chain(stale)
            .for_each(|entry| drop(remove_unless_held(&entry)));
        fs_err::create_dir_all(self.part("work"))?;
        let path = tempfile::Builder::new()
            .prefix(&format!("{name}-"))
            .tempdir_in(fs_err::canonicalize(self.part("work"))?)?
            .keep();
        let lock = fs_err::File::create(path.join(LOCK))?;
        lock.file().lock()?;
        Ok(Scratch { path, _lock: lock })
    }

    /// What is kept.
    pub fn parts(&self) -> Vec<Part> {
        let mut seen = std::collections::HashSet::new();
        let mut measure = |(name, holds)| {
            let files = walkdir::WalkDir::new(self.part(name))
                .into_iter()
                .filter_map(|entry| entry.ok()?.metadata().ok());
            Part {
                name,
                holds,
                bytes: files
                    .filter(|file| file.is_file() && seen.insert(file.ino()))
                    .map(|file| file.len())
                    .sum(),
            }
        };
        PARTS.map(&mut measure).into()
    }

    /// Removes what can be made again, and with `all` what must be downloaded again too.
    pub fn prune(&self, all: bool) -> io::Result<()> {
        let lock = self.lock_file("use.lock")?;
        lock.file().try_lock().map_err(|_| {
            io::Error::other("another repack is using the cache; prune it when that has finished")
        })?;
        PARTS
            .iter()
            .take(if all { PARTS.len() } else { 3 })
            .try_for_each(|(name, _)| remove(&self.part(name)))
    }
}

impl Scratch {
    /// Keeps the folder after an error that a look at it can explain.
    pub fn conclude<T>(self, outcome: Result<T>) -> Result<T, Failure> {
        outcome.map_err(|error| {
            let is_telling = match &error {
                Error::Script { tail, .. } => !tail.contains("No space left"),
                Error::Findings { .. } => true,
                Error::Recipe { .. } => self.path.join("work").exists(),
                _ => false,
            };
            let kept = (is_telling && fs_err::write(self.path.join(KEPT), "").is_ok())
                .then(|| self.path.clone());
            Failure {
                error: Box::new(error),
                kept,
            }
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.path.join(KEPT).exists() {
            // The next build removes whatever stays.
            let _ = remove(&self.path);
        }
    }
}
