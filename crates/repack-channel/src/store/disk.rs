//! Reading files from async code, without ever waiting for a disk on a worker thread.
//!
//! Linux can be asked to answer only from its caches. Where it cannot, the same call is made on the blocking pool,
//! which for every request would halve a server's speed.

use std::fs::File;
use std::io::{self, ErrorKind, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

use super::stored_file::{Chunks, StoredFile};

const CHUNK_BYTES: u64 = 256 << 10;

/// Turns each way of saying "no such file" into `None`.
pub fn found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => Ok(None),
            _ => Err(error),
        },
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// `None` if there is no such file.
pub async fn open(path: &Path) -> io::Result<Option<File>> {
    open_or(path, ResolveFlags::empty(), |path| {
        Ok(found(fs_err::File::open(path))?.map(fs_err::File::into_file))
    })
    .await
}

/// `slowly` decides whenever the caches cannot, or the path does not meet the `rules`.
pub(super) async fn open_or(
    path: &Path,
    rules: ResolveFlags,
    slowly: impl FnOnce(PathBuf) -> io::Result<Option<File>> + Send + 'static,
) -> io::Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    match openat2(
        CWD,
        path,
        flags,
        Mode::empty(),
        rules | ResolveFlags::CACHED,
    ) {
        Ok(file) => Ok(Some(file.into())),
        Err(Errno::NOENT) => Ok(None),
        Err(_) => {
            let path = path.to_owned();
            blocking(|| slowly(path)).await
        }
    }
}

pub async fn read_at(file: &Arc<File>, range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let cached = preadv2(
        file,
        &mut [IoSliceMut::new(&mut bytes)],
        range.start,
        ReadWriteFlags::NOWAIT,
    );
    if cached == Ok(bytes.len()) {
        return Ok(bytes.into());
    }
    let file = file.clone();
    blocking(move || {
        file.read_exact_at(&mut bytes, range.start)
            .map(|()| bytes.into())
    })
    .await
}

/// The whole of a small file, or `None` if there is none.
pub async fn read(path: &Path) -> io::Result<Option<Bytes>> {
    let Some(file) = open(path).await? else {
        return Ok(None);
    };
    let size = file.metadata()?.len();
    read_at(&Arc::new(file), 0..size).await.map(Some)
}

/// The pieces in which `range` is read.
pub fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range
        .step_by(CHUNK_BYTES as usize)
        .map(move |start| start..end.min(start + CHUNK_BYTES))
}

impl StoredFile {
    /// The first `size` bytes of `file`, which must not change.
    pub fn on_disk(file: Arc<File>, size: u64, stamp: String) -> Self {
        let read = move |range| -> Chunks {
            let read_piece = move |piece| {
                let file = file.clone();
                async move { read_at(&file, piece).await }
            };
            stream::iter(pieces(range)).then(read_piece).boxed()
        };
        Self {
            size,
            stamp,
            read: Box::new(read),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;
    use rustix::fs::{Advice, fadvise};

    use super::*;

    #[tokio::test]
    async fn a_file_is_read_whether_or_not_it_is_in_memory() {
        let bytes = Vec::from_iter((0..3 * CHUNK_BYTES).map(|offset| (offset % 251) as u8));
        let file = Arc::new(tempfile::tempfile().unwrap());
        file.write_all_at(&bytes, 0).unwrap();
        for _ in ["cached", "evicted"] {
            let stored = StoredFile::on_disk(file.clone(), bytes.len() as u64, String::new());
            let chunks: Vec<_> = (stored.read)(7..stored.size - 1)
                .try_collect()
                .await
                .unwrap();
            assert!(chunks.concat() == bytes[7..bytes.len() - 1]);
            file.sync_all().unwrap();
            fadvise(&file, 0, None, Advice::DontNeed).unwrap();
        }
    }
}
