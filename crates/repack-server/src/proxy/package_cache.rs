//! The packages and shards that all proxies with one cache folder keep, under one size limit.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use repack_channel::{Incoming, disk};
use tempfile::NamedTempFile;

/// A file's modification time is that of its last use, to within this.
const USE_PRECISION: Duration = Duration::from_secs(1);

pub(crate) struct PackageCache {
    root: PathBuf,
    max_bytes: u64,
}

/// The bytes of the kept files and of those arriving, which servers count together. Holding it locks the others out.
///
/// It may be too high, and is counted again before anything is evicted.
struct UsageFile(File);

impl UsageFile {
    const UNKNOWN: u64 = u64::MAX;

    fn lock(path: &Path) -> io::Result<Self> {
        let mut options = fs_err::OpenOptions::new();
        let file = options.read(true).write(true).create(true).open(path)?;
        file.file().lock()?;
        Ok(Self(file.into_file()))
    }

    fn get(&self) -> u64 {
        let mut bytes = [0; 8];
        let read = self.0.read_exact_at(&mut bytes, 0);
        read.map_or(Self::UNKNOWN, |()| u64::from_le_bytes(bytes))
    }

    fn set(&self, used: u64) -> io::Result<()> {
        self.0.write_all_at(&used.to_le_bytes(), 0)
    }
}

struct Kept {
    last_use: SystemTime,
    size: u64,
    path: PathBuf,
}

fn list(folder: &Path) -> io::Result<Vec<Kept>> {
    let mut files = Vec::new();
    for entry in disk::found(fs_err::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        if let Some(file) = disk::found(entry.metadata())? {
            files.push(Kept {
                last_use: file.modified()?,
                size: file.len(),
                path: entry.path(),
            });
        }
    }
    Ok(files)
}

impl PackageCache {
    /// Clears up after a killed server, and after one with a higher limit.
    pub fn open(root: &Path, max_bytes: u64) -> io::Result<Self> {
        let cache = Self {
            root: root.to_owned(),
            max_bytes,
        };
        cache.incoming().remove_leftovers()?;
        // A cache that cannot be written to is reported now.
        fs_err::create_dir_all(root)?;
        cache.usage_file()?.set(UsageFile::UNKNOWN)?;
        cache.reserve(0)?;
        Ok(cache)
    }

    fn usage_file(&self) -> io::Result<UsageFile> {
        UsageFile::lock(&self.root.join("used"))
    }

    fn files(&self) -> PathBuf {
        self.root.join("files")
    }

    fn partial(&self) -> PathBuf {
        self.root.join("partial")
    }

    pub(super) fn incoming(&self) -> Incoming {
        Incoming::in_own(self.partial())
    }

    pub(super) fn index_folder(&self, upstream: &str) -> PathBuf {
        self.root.join("indexes").join(upstream)
    }

    /// Unlike [`Self::take`], this does not count as a use.
    pub(super) fn has(&self, name: &str) -> bool {
        self.files().join(name).exists()
    }

    /// The file and its size, unless that is not the `expected` one.
    pub(super) async fn take(
        &self,
        name: &str,
        expected: Option<u64>,
    ) -> io::Result<Option<(Arc<File>, u64)>> {
        let Some(file) = disk::open(&self.files().join(name)).await? else {
            return Ok(None);
        };
        let metadata = file.metadata()?;
        if expected.is_some_and(|size| size != metadata.len()) {
            return Ok(None);
        }
        let file = Arc::new(file);
        if metadata
            .modified()?
            .elapsed()
            .is_ok_and(|age| age > USE_PRECISION)
        {
            let used = file.clone();
            tokio::task::spawn_blocking(move || used.set_modified(SystemTime::now()));
        }
        Ok(Some((file, metadata.len())))
    }

    /// A file that already has its `size`, so that every count includes it.
    pub(super) fn reserve(&self, size: u64) -> io::Result<NamedTempFile> {
        let partial = self.incoming().create("")?;
        partial.as_file().set_len(size)?;
        self.make_room(size)?;
        Ok(partial)
    }

    /// For `size` bytes that are already among the partial files. One over the limit passes through, and evicts nothing.
    pub(super) fn make_room(&self, size: u64) -> io::Result<()> {
        if size > self.max_bytes {
            return Ok(());
        }
        let usage_file = self.usage_file()?;
        match usage_file.get().saturating_add(size) {
            used if used <= self.max_bytes => usage_file.set(used),
            _ => usage_file.set(self.evict()?),
        }
    }

    /// Returns the bytes that are left.
    fn evict(&self) -> io::Result<u64> {
        let arriving = list(&self.partial())?;
        let mut kept = list(&self.files())?;
        let counted = arriving
            .iter()
            .filter(|file| file.size <= self.max_bytes)
            .chain(&kept);
        let mut used = counted.map(|file| file.size).sum();
        if used <= self.max_bytes {
            return Ok(used);
        }
        // A little more than is needed, so that a full cache is not listed for every shard.
        let goal = self.max_bytes - self.max_bytes / 100;
        kept.sort_by_key(|file| file.last_use);
        for file in kept {
            if used <= goal {
                break;
            }
            disk::found(fs_err::remove_file(file.path))?;
            used -= file.size;
        }
        Ok(used)
    }

    /// Only for a file whose checksum has been verified. It is never checked again, so it must outlast a power cut.
    pub(super) fn put(&self, name: &str, partial: NamedTempFile) -> io::Result<()> {
        if partial.as_file().metadata()?.len() > self.max_bytes {
            return Ok(());
        }
        partial.as_file().sync_all()?;
        fs_err::create_dir_all(self.files())?;
        partial.persist(self.files().join(name))?;
        // Files that arrived side by side could not evict each other.
        self.make_room(0)
    }
}
