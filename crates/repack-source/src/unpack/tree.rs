//! The folder that an archive's entries are written to, whatever its format.
//!
//! Symbolic links are made last, so no entry can be written through one.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use rattler_digest::{HashingWriter, Sha256};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

pub(super) const CHUNK_BYTES: usize = 1 << 18;
const MAX_PATH_BYTES: usize = 4096;
pub(super) const MAX_ENTRIES: u64 = 1_000_000;
/// Real libraries expand less than ten times.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;

/// The sha256 of each regular file that a source brought, by its path under the source's folder.
pub type Inventory = BTreeMap<String, String>;

/// The regular files by path.
pub(super) type Files = BTreeMap<String, FileDigests>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct FileDigests {
    pub sha256: String,
    /// Shows an accidental change, at several times the speed of the sha256.
    pub xxh3: u128,
}

pub(super) fn inventory_of(files: Files) -> Inventory {
    files
        .into_iter()
        .map(|(path, digests)| (path, digests.sha256))
        .collect()
}

pub(crate) struct Tree<'a> {
    root: &'a Path,
    byte_limit: u64,
    bytes: AtomicU64,
    entries: AtomicU64,
    files: Mutex<Files>,
    links: Mutex<BTreeMap<PathBuf, PathBuf>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn refuse(entry: &Path, cause: &str) -> io::Error {
    io::Error::other(format!("the entry `{}` {cause}", entry.display()))
}

fn inside(entry: &Path) -> io::Result<PathBuf> {
    let part = |part| match part {
        Component::Normal(name) => Some(Ok(name)),
        Component::CurDir => None,
        _ => Some(Err(refuse(entry, "leaves the folder"))),
    };
    entry.components().filter_map(part).collect()
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Path, archive_bytes: u64) -> Self {
        let byte_limit = ALWAYS_ALLOWED_BYTES.max(archive_bytes.saturating_mul(MAX_EXPANSION));
        Self {
            root,
            byte_limit,
            bytes: 0.into(),
            entries: 0.into(),
            files: Mutex::default(),
            links: Mutex::default(),
        }
    }

    fn admit(&self, entry: &Path) -> io::Result<PathBuf> {
        if self.entries.fetch_add(1, Ordering::Relaxed) >= MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "it has more than the limit of {MAX_ENTRIES} entries"
            )));
        }
        if entry.as_os_str().len() > MAX_PATH_BYTES {
            let cause = format!("an entry's name is over the limit of {MAX_PATH_BYTES} bytes");
            return Err(io::Error::other(cause));
        }
        inside(entry)
    }

    /// The entry's place, with its folder made and any earlier entry of that name gone.
    fn vacate(&self, relative: &Path) -> io::Result<PathBuf> {
        let path = self.root.join(relative);
        fs_err::create_dir_all(path.parent().unwrap_or(self.root))?;
        if path.is_file() {
            fs_err::remove_file(&path)?;
        }
        Ok(path)
    }

    pub fn folder(&self, entry: &Path) -> io::Result<()> {
        fs_err::create_dir_all(self.root.join(self.admit(entry)?))
    }

    pub fn file(
        &self,
        entry: &Path,
        mode: u32,
        modified: Option<u64>,
        mut contents: impl Read,
    ) -> io::Result<()> {
        let relative = self.admit(entry)?;
        let mut file =
            HashingWriter::<_, Sha256>::new(fs_err::File::create(self.vacate(&relative)?)?);
        let mut xxh3 = Xxh3::new();
        let mut chunk = vec![0; CHUNK_BYTES];
        while let length @ 1.. = contents.read(&mut chunk)? {
            if self.bytes.fetch_add(length as u64, Ordering::Relaxed) > self.byte_limit {
                let cause = format!(
                    "expands the archive past the limit of {MAX_EXPANSION} times its size, or 256 MiB"
                );
                return Err(refuse(entry, &cause));
            }
            xxh3.update(&chunk[..length]);
            file.write_all(&chunk[..length])?;
        }
        let (file, sha256) = file.finalize();
        let mode = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
        file.set_permissions(PermissionsExt::from_mode(mode))?;
        // make decides what to regenerate by these times.
        let since_epoch = modified.map(Duration::from_secs);
        if let Some(time) = since_epoch.and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age)) {
            file.file().set_modified(time)?;
        }
        self.record(
            &relative,
            FileDigests {
                sha256: hex::encode(sha256),
                xxh3: xxh3.digest128(),
            },
        );
        Ok(())
    }

    fn record(&self, relative: &Path, digests: FileDigests) {
        // Of two entries with one name, the later counts.
        locked(&self.links).remove(relative);
        locked(&self.files).insert(relative.to_string_lossy().into_owned(), digests);
    }

    pub fn hard_link(&self, entry: &Path, original: &Path) -> io::Result<()> {
        let relative = self.admit(entry)?;
        let original =
            inside(original).map_err(|_| refuse(entry, "links to a file outside the folder"))?;
        let target = locked(&self.links).get(&original).cloned();
        if let Some(target) = target {
            return self.symlink(entry, &target);
        }
        let known = locked(&self.files)
            .get(&*original.to_string_lossy())
            .cloned();
        let digests =
            known.ok_or_else(|| refuse(entry, "links to a file that the archive lacks"))?;
        if relative != original {
            fs_err::hard_link(self.root.join(original), self.vacate(&relative)?)?;
        }
        self.record(&relative, digests);
        Ok(())
    }

    pub fn symlink(&self, entry: &Path, target: &Path) -> io::Result<()> {
        let relative = self.admit(entry)?;
        if target.as_os_str().len() > MAX_PATH_BYTES {
            let cause = format!("links to a path over the limit of {MAX_PATH_BYTES} bytes");
            return Err(refuse(entry, &cause));
        }
        locked(&self.links).insert(relative, target.to_owned());
        Ok(())
    }

    /// For formats that store a link's target as its contents.
    pub fn symlink_from(&self, entry: &Path, contents: impl Read) -> io::Result<()> {
        let target = io::read_to_string(contents.take(MAX_PATH_BYTES as u64 + 1))?;
        self.symlink(entry, target.as_ref())
    }

    /// Makes the links.
    pub(super) fn finish(self) -> io::Result<Files> {
        let links = std::mem::take(&mut *locked(&self.links));
        let mut files = std::mem::take(&mut *locked(&self.files));
        for entry in files
            .keys()
            .map(Path::new)
            .chain(links.keys().map(PathBuf::as_path))
        {
            if let Some(link) = entry
                .ancestors()
                .skip(1)
                .find(|folder| links.contains_key(*folder))
            {
                let cause = format!("leaves the folder through the link `{}`", link.display());
                return Err(refuse(entry, &cause));
            }
        }
        for (link, target) in &links {
            files.remove(&*link.to_string_lossy());
            fs_err::os::unix::fs::symlink(target, self.vacate(link)?)?;
        }
        Ok(files)
    }
}
