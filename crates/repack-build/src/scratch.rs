//! The folders that jobs work in.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use repack_http::Secrets;

use crate::cache::{Cache, KEPT, LOCK, Part, SWEEP_LOCK, WORK_SUFFIX};
use crate::error::{Error, Failure};
use crate::files::remove;
use crate::secrets::scrub;

/// With less free than this, the disk is the likely cause of a failure, and the folder would keep it full.
const MIN_FREE_BYTES: u64 = 1 << 20;

/// Hands out this process's scratch folders.
pub struct ScratchSpace {
    cache: Cache,
    made: Mutex<Vec<PathBuf>>,
    _cache_in_use: fs_err::File,
}

/// A folder that is removed when dropped, unless it is kept.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    _lock: fs_err::File,
}

impl ScratchSpace {
    pub(crate) fn open(cache: &Cache) -> io::Result<Self> {
        Ok(Self {
            cache: cache.clone(),
            made: Mutex::default(),
            _cache_in_use: cache.share()?,
        })
    }

    /// A new folder, whose name starts with `name`.
    pub fn folder(&self, name: &str) -> io::Result<Scratch> {
        // A folder has no lock of its own for a moment after it is made.
        let sweeping = self.cache.lock_file(SWEEP_LOCK)?;
        sweeping.file().lock()?;
        self.cache.sweep();
        let parent = self.cache.folder(Part::WORK);
        fs_err::create_dir_all(&parent)?;
        // While a build runs, its scripts may hold secrets.
        let path = tempfile::Builder::new()
            .prefix(&format!("{name}-"))
            .suffix(WORK_SUFFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(fs_err::canonicalize(parent)?)?
            .keep();
        let lock = fs_err::File::create(path.join(LOCK))?;
        lock.file().lock()?;
        self.made
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(path.clone());
        Ok(Scratch { path, _lock: lock })
    }

    /// For a process that is about to exit without dropping its folders.
    pub fn remove_all(&self) {
        for folder in self
            .made
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
        {
            remove_unless_kept(folder);
        }
    }
}

fn remove_unless_kept(folder: &Path) {
    if !folder.join(KEPT).exists() {
        // The next build removes whatever stays.
        let _ = remove(folder);
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn keep(&self, error: &Error, secrets: &Secrets) -> io::Result<()> {
        scrub(&self.path, secrets)?;
        if let Error::Script { environment, .. } = error {
            environment.save(&self.path)?;
        }
        fs_err::write(self.path.join(KEPT), "")
    }

    /// Keeps the folder if a look at it can explain `error`, and if it can be rid of `secrets`.
    pub(crate) fn fail(self, error: Error, secrets: &Secrets) -> Failure {
        let is_telling = matches!(
            error,
            Error::Script { .. } | Error::Findings { .. } | Error::Recipe { .. }
        );
        let has_room = rustix::fs::statvfs(&self.path)
            .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= MIN_FREE_BYTES);
        let is_kept = is_telling && has_room && self.keep(&error, secrets).is_ok();
        Failure {
            error: Box::new(error),
            kept: is_kept.then(|| self.path.clone()),
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_unless_kept(&self.path);
    }
}
