//! A channel on disk: writers take a lock, and files arrive by rename.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::StreamExt;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{Expect, Listing, Local, Opened, Stamp, Store};
use crate::error::{Error, Result};
use crate::names::BOOKKEEPING;

const CHUNK_BYTES: u64 = 256 << 10;
/// An upload that has been silent for this long belonged to a server that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct Folder(pub PathBuf);

/// The change time and the inode reveal a replacement that keeps the size and the modification time.
fn stamp(file: &std::fs::Metadata) -> Stamp {
    format!(
        "{:x}-{:x}-{:x}.{:x}",
        file.len(),
        file.ino(),
        file.ctime(),
        file.ctime_nsec()
    )
}

fn found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Folder {
    fn own(&self, name: &str) -> PathBuf {
        self.0.join(BOOKKEEPING).join(name)
    }

    fn temporary(&self, folder: &str, suffix: &str) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .suffix(suffix)
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(self.own(folder))
    }

    /// Whether a link takes `key` out of the channel, or to its bookkeeping.
    fn leads_astray(&self, key: &str) -> io::Result<bool> {
        let mut steps = Path::new(key)
            .ancestors()
            .filter(|step| !step.as_os_str().is_empty());
        if !steps.any(|step| self.0.join(step).is_symlink()) {
            return Ok(false);
        }
        let (real, root) = (
            fs_err::canonicalize(self.0.join(key))?,
            fs_err::canonicalize(&self.0)?,
        );
        Ok(!real
            .strip_prefix(root)
            .is_ok_and(|inside| !inside.starts_with(BOOKKEEPING)))
    }

    /// Under the lock nothing changes behind our back, so only `Absent` needs checking.
    fn place(&self, from: &Path, key: &str, expect: Expect) -> Result<Stamp> {
        let path = self.0.join(key);
        if matches!(expect, Expect::Absent) && path.exists() {
            return Err(Error::Raced(key.to_owned()));
        }
        if found(fs_err::rename(from, &path))?.is_none() {
            fs_err::create_dir_all(path.parent().unwrap_or(&self.0))?;
            fs_err::rename(from, &path)?;
        }
        Ok(stamp(&fs_err::metadata(path)?))
    }
}

#[async_trait::async_trait]
impl Store for Folder {
    fn begin(&self) -> Result<Option<fs_err::File>> {
        fs_err::create_dir_all(self.own("partial"))?;
        let lock = fs_err::File::create(self.own("lock"))?;
        lock.file().lock()?;
        for left in fs_err::read_dir(self.own("partial"))? {
            fs_err::remove_file(left?.path())?;
        }
        for upload in found(fs_err::read_dir(self.own("incoming")))?
            .into_iter()
            .flatten()
            .flatten()
        {
            if upload
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
            {
                found(fs_err::remove_file(upload.path()))?;
            }
        }
        Ok(Some(lock))
    }

    fn list(&self, folder: &str) -> Result<Listing> {
        let entries = found(fs_err::read_dir(self.0.join(folder)))?
            .into_iter()
            .flatten()
            .collect::<io::Result<Vec<_>>>()?;
        let describe = |entry: fs_err::DirEntry| {
            let metadata = if entry.file_type()?.is_symlink() {
                fs_err::metadata(entry.path())
            } else {
                entry.metadata()
            };
            Ok(found(metadata)?.map(|file| {
                (
                    entry.file_name().to_string_lossy().into_owned(),
                    (!file.is_dir()).then(|| stamp(&file)),
                )
            }))
        };
        let described = entries
            .into_par_iter()
            .map(describe)
            .collect::<io::Result<Vec<_>>>()?;
        let (files, folders): (Vec<_>, Vec<_>) = described
            .into_iter()
            .flatten()
            .partition(|(_, stamp)| stamp.is_some());
        Ok(Listing {
            files: files
                .into_iter()
                .filter_map(|(name, stamp)| Some((name, stamp?)))
                .collect(),
            folders: folders.into_iter().map(|(name, _)| name).collect(),
        })
    }

    fn stamp(&self, key: &str) -> Result<Option<Stamp>> {
        Ok(found(fs_err::metadata(self.0.join(key)))?
            .as_ref()
            .map(stamp))
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(found(fs_err::read(self.0.join(key)))?)
    }

    fn local(&self, key: &str) -> Result<Local> {
        Ok(Local {
            path: self.0.join(key),
            _copy: None,
        })
    }

    fn write(&self, key: &str, bytes: &[u8], expect: Expect) -> Result<Stamp> {
        let mut partial = self.temporary("partial", "")?;
        partial.write_all(bytes)?;
        let stamp = self.place(partial.path(), key, expect)?;
        partial.disable_cleanup(true);
        Ok(stamp)
    }

    fn upload(&self, key: &str, file: &Path, disposable: bool, expect: Expect) -> Result<Stamp> {
        let partial = self.temporary("partial", "")?;
        if !(disposable && fs_err::rename(file, partial.path()).is_ok()) {
            io::copy(
                &mut fs_err::File::open(file)?.into_file(),
                &mut partial.as_file(),
            )?;
        }
        // The index can be rebuilt after a power cut; a package cannot.
        fs_err::File::open(partial.path())?.sync_all()?;
        self.place(partial.path(), key, expect)
    }

    fn delete(&self, key: &str) -> Result<()> {
        found(fs_err::remove_file(self.0.join(key)))?;
        Ok(())
    }

    fn incoming(&self, file: &str) -> Result<NamedTempFile> {
        fs_err::create_dir_all(self.own("incoming"))?;
        Ok(self.temporary("incoming", file)?)
    }

    async fn open(&self, key: &str) -> Result<Option<Opened>> {
        let Some(file) = found(fs_err::File::open(self.0.join(key)))? else {
            return Ok(None);
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() || self.leads_astray(key)? {
            return Ok(None);
        }
        let read = move |range: std::ops::Range<u64>| {
            let chunk = move |offset: u64| {
                let mut bytes = vec![0; (range.end - offset).min(CHUNK_BYTES) as usize];
                std::os::unix::fs::FileExt::read_exact_at(file.file(), &mut bytes, offset)
                    .map(|()| bytes.into())
            };
            futures::stream::iter(
                (range.start..range.end)
                    .step_by(CHUNK_BYTES as usize)
                    .map(chunk),
            )
            .boxed()
        };
        Ok(Some(Opened {
            size: metadata.len(),
            stamp: stamp(&metadata),
            read: Box::new(read),
        }))
    }
}
