//! The packages and shards that all of a server's proxies keep, under one size limit.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use repack_channel::{Incoming, disk};
use tempfile::NamedTempFile;

/// A file's modification time is that of its last use, to within this.
const USE_PRECISION: Duration = Duration::from_secs(1);

pub(crate) struct Shelf {
    root: PathBuf,
    max_bytes: u64,
    /// With what is arriving. It may be too high, and is counted again before anything is evicted.
    used_bytes: Mutex<u64>,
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

impl Shelf {
    /// Clears up after a killed server, and after one with a higher limit.
    pub fn open(root: &Path, max_bytes: u64) -> io::Result<Self> {
        let shelf = Self {
            root: root.to_owned(),
            max_bytes,
            used_bytes: Mutex::new(u64::MAX),
        };
        shelf.incoming().remove_leftovers()?;
        // A cache that cannot be written to is reported now.
        shelf.reserve(0)?;
        Ok(shelf)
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
        let mut used = self
            .used_bytes
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *used = used.saturating_add(size);
        if *used <= self.max_bytes {
            return Ok(());
        }
        let arriving = list(&self.partial())?;
        let mut kept = list(&self.files())?;
        let sizes = arriving
            .iter()
            .filter(|file| file.size <= self.max_bytes)
            .chain(&kept);
        *used = sizes.map(|file| file.size).sum();
        // A little more than is needed, so that a full cache is not listed for every shard.
        let goal = if *used > self.max_bytes {
            self.max_bytes - self.max_bytes / 100
        } else {
            *used
        };
        kept.sort_by_key(|file| file.last_use);
        for file in kept {
            if *used <= goal {
                break;
            }
            disk::found(fs_err::remove_file(file.path))?;
            *used -= file.size;
        }
        Ok(())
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
