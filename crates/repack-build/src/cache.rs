//! The cache's layout, its locks and its pruning.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::remove;

/// In an entry's folder, and held by the build that uses it.
pub(crate) const LOCK: &str = ".lock";
/// Marks the folder of a failed build.
pub(crate) const KEPT: &str = ".kept";
/// How many unpacked archives, payloads, imports and failed builds stay; each can be gigabytes.
const RECENT: usize = 4;

/// The folder for everything that can be fetched or made again.
#[derive(Debug, Clone)]
pub struct Cache {
    pub root: PathBuf,
}

/// One folder of the cache.
#[derive(Debug, Clone, Copy)]
pub struct Part {
    pub name: &'static str,
    pub holds: &'static str,
}

impl Part {
    pub(crate) const WORK: Self = Self::new("work", "the folders of running and failed builds");
    pub(crate) const UNPACKED: Self = Self::new("unpacked", "recent archives, unpacked");
    pub(crate) const PAYLOADS: Self = Self::new("payloads", "recent packages, for rebuilds");
    pub(crate) const IMPORTS: Self = Self::new("imports", "the packages of unfinished imports");
    pub const METADATA: Self = Self::new("metadata", "dependencies' file lists and run exports");
    pub(crate) const SOURCES: Self = Self::new("sources", "downloads, by checksum");
    pub const PROXY: Self = Self::new("proxy", "what a server's proxies have fetched");

    /// These need no download to come back.
    const DERIVED: [Self; 4] = [Self::WORK, Self::UNPACKED, Self::PAYLOADS, Self::IMPORTS];
    const DOWNLOADED: [Self; 6] = [
        Self::SOURCES,
        Self::new("packages", "dependencies"),
        Self::new("tools", "helper programs"),
        Self::new("repodata", "channel indexes"),
        Self::METADATA,
        Self::PROXY,
    ];

    const fn new(name: &'static str, holds: &'static str) -> Self {
        Self { name, holds }
    }
}

/// A part and its size, with hard-linked files counted once.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub part: Part,
    pub bytes: u64,
}

impl Cache {
    pub fn folder(&self, part: Part) -> PathBuf {
        self.root.join(part.name)
    }

    pub(crate) fn lock_file(&self, name: &str) -> io::Result<fs_err::File> {
        fs_err::create_dir_all(&self.root)?;
        fs_err::File::create(self.root.join(name))
    }

    /// Held by every process that uses the cache, so that pruning cannot pull files from under it.
    pub(crate) fn share(&self) -> io::Result<fs_err::File> {
        let lock = self.lock_file("use.lock")?;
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

    fn entries(&self, part: Part) -> Vec<PathBuf> {
        let Ok(entries) = std::fs::read_dir(self.folder(part)) else {
            return Vec::new();
        };
        entries.flatten().map(|entry| entry.path()).collect()
    }

    pub fn usage(&self) -> Vec<Usage> {
        let mut seen_inodes = HashSet::new();
        let mut usage = Vec::new();
        for part in Part::DERIVED.into_iter().chain(Part::DOWNLOADED) {
            let entries = walkdir::WalkDir::new(self.folder(part)).into_iter();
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
        let lock = self.lock_file("use.lock")?;
        if lock.file().try_lock().is_err() {
            return Err(io::Error::other(
                "another repack is using the cache; prune it when that has finished",
            ));
        }
        let downloaded = Part::DOWNLOADED.into_iter().filter(|_| all);
        for part in Part::DERIVED.into_iter().chain(downloaded) {
            remove(&self.folder(part))?;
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
