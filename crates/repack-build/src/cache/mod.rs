//! The cache's folder, its locks and its pruning.

mod parts;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::remove;
pub use parts::Part;
pub(crate) use parts::WORK_SUFFIX;

/// In an entry's folder, and held by the build that uses it.
pub(crate) const LOCK: &str = ".lock";
/// Marks the folder of a failed build.
pub(crate) const KEPT: &str = ".kept";
/// How many unpacked archives, payloads, imports and failed builds stay; each can be gigabytes.
const RECENT: usize = 4;
/// Shows that a folder is a cache of repack's.
const MARK: &str = ".repack-cache";
/// Keeps backup programs out. The first line is that of the Cache Directory Tagging Specification.
const TAG: (&str, &str) = (
    "CACHEDIR.TAG",
    "Signature: 8a477f597d28d172789f06886806bc55\n# A cache of repack's.\n",
);
/// The cache's name in a folder that has other files.
const OWN_FOLDER: &str = "repack-cache";
const USE_LOCK: &str = "use.lock";
pub(crate) const SWEEP_LOCK: &str = "sweep.lock";

/// The folder for everything that can be fetched or made again.
#[derive(Debug, Clone)]
pub struct Cache {
    pub root: PathBuf,
}

/// A part and its size, with hard-linked files counted once.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub part: Part,
    pub bytes: u64,
}

/// Whether the folder is empty, or holds nothing but a cache that has no mark yet.
fn is_free(folder: &Path) -> io::Result<bool> {
    let mut names = BTreeSet::new();
    for entry in fs_err::read_dir(folder)? {
        names.insert(entry?.file_name());
    }
    names.remove(OsStr::new("lost+found"));
    if folder.join(USE_LOCK).is_file() || folder.join(Part::PROXY.name).join("indexes").is_dir() {
        for name in Part::all()
            .map(|part| part.name)
            .chain([USE_LOCK, SWEEP_LOCK])
        {
            names.remove(OsStr::new(name));
        }
    }
    Ok(names.is_empty())
}

impl Cache {
    /// In `folder`, or in a folder of its own below that if the user has files there.
    pub fn open(folder: &Path) -> io::Result<Self> {
        fs_err::create_dir_all(folder)?;
        let is_marked = || folder.join(MARK).exists();
        if !is_marked() {
            if is_free(folder)? {
                fs_err::write(folder.join(MARK), "")?;
                fs_err::write(folder.join(TAG.0), TAG.1)?;
            } else if !is_marked() {
                // Or else another repack has just moved in.
                return Self::open(&folder.join(OWN_FOLDER));
            }
        }
        Ok(Self {
            root: std::path::absolute(folder)?,
        })
    }

    pub fn folder(&self, part: Part) -> PathBuf {
        self.root.join(part.name)
    }

    pub(crate) fn lock_file(&self, name: &str) -> io::Result<fs_err::File> {
        fs_err::create_dir_all(&self.root)?;
        fs_err::File::create(self.root.join(name))
    }

    /// Held by every process that uses the cache, so that pruning cannot pull files from under it.
    pub(crate) fn share(&self) -> io::Result<fs_err::File> {
        let lock = self.lock_file(USE_LOCK)?;
        lock.file().lock_shared()?;
        Ok(lock)
    }

    /// Removes what killed builds left, and what is no longer recent.
    pub(crate) fn sweep(&self) {
        let (failed, mut unwanted): (Vec<_>, Vec<_>) = self
            .entries(Part::WORK)
            .into_iter()
            .partition(|folder| folder.join(KEPT).exists());
        for mut entries in [
            failed,
            self.entries(Part::UNPACKED),
            self.entries(Part::PAYLOADS),
            self.entries(Part::IMPORTS),
        ] {
            entries.sort_by_cached_key(|entry| std::cmp::Reverse(last_used(entry)));
            unwanted.extend(entries.into_iter().skip(RECENT));
        }
        for entry in unwanted {
            // What cannot be removed costs only space.
            let _ = remove_unless_held(&entry);
        }
    }

    /// The kept folder of the build that failed last.
    pub(crate) fn last_failure(&self) -> Option<PathBuf> {
        let failures = self.entries(Part::WORK).into_iter().filter_map(|folder| {
            let failed_at = folder.join(KEPT).metadata().ok()?.modified().ok()?;
            Some((failed_at, folder))
        });
        failures.max().map(|(_, folder)| folder)
    }

    /// Only those that repack made.
    fn entries(&self, part: Part) -> Vec<PathBuf> {
        let Ok(entries) = std::fs::read_dir(self.folder(part)) else {
            return Vec::new();
        };
        let paths = entries.flatten().map(|entry| entry.path());
        paths.filter(|path| (part.is_ours)(path)).collect()
    }

    pub fn usage(&self) -> Vec<Usage> {
        let mut seen_inodes = HashSet::new();
        let mut usage = Vec::new();
        for part in Part::all() {
            let entries = self
                .entries(part)
                .into_iter()
                .flat_map(walkdir::WalkDir::new);
            let files = entries.filter_map(|entry| entry.ok()?.metadata().ok());
            let new_files = files.filter(|file| file.is_file() && seen_inodes.insert(file.ino()));
            usage.push(Usage {
                part,
                bytes: new_files.map(|file| file.len()).sum(),
            });
        }
        usage
    }

    /// Removes what can be made again, and with `all` what must be downloaded again too.
    pub fn prune(&self, all: bool) -> io::Result<()> {
        let lock = self.lock_file(USE_LOCK)?;
        if lock.file().try_lock().is_err() {
            return Err(io::Error::other(
                "another repack is using the cache; prune it when that has finished",
            ));
        }
        let downloaded = Part::DOWNLOADED.into_iter().filter(|_| all);
        for part in Part::DERIVED.into_iter().chain(downloaded) {
            let mut entries = self.entries(part);
            // A lock shows whose the folder beside it is, so it goes second.
            entries.sort();
            entries.iter().try_for_each(|entry| remove(entry))?;
            // This fails where the user has files.
            let _ = std::fs::remove_dir(self.folder(part));
        }
        Ok(())
    }
}

fn last_used(entry: &Path) -> Option<SystemTime> {
    let metadata = entry.join(LOCK).metadata().or(entry.metadata());
    metadata.and_then(|metadata| metadata.modified()).ok()
}

fn remove_unless_held(entry: &Path) -> io::Result<()> {
    let lock = std::fs::File::open(entry.join(LOCK));
    if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_err()) {
        return Ok(());
    }
    remove(entry)
}
