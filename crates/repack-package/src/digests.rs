//! The digests of a package's file.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use repack_digest::{Algorithm, sha256_of, sha256_of_bytes};

/// Up to here, a file is read once into memory, which is faster than a second thread.
const SMALL_BYTES: u64 = 2 << 20;

/// What repodata says about a package's file. The digests are in lower-case hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digests {
    pub sha256: String,
    pub md5: String,
    pub size: u64,
}

impl Digests {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut file = fs_err::File::open(path)?;
        let size = file.metadata()?.len();
        if size <= SMALL_BYTES {
            let mut bytes = Vec::with_capacity(size as usize);
            file.read_to_end(&mut bytes)?;
            return Ok(Self {
                sha256: sha256_of_bytes(&bytes),
                md5: Algorithm::Md5.of_bytes(&bytes),
                size: bytes.len() as u64,
            });
        }
        let (md5, sha256) = rayon::join(|| Algorithm::Md5.of_stream(file), || sha256_of(path));
        Ok(Self {
            sha256: sha256?,
            md5: md5?.hex,
            size,
        })
    }

    /// Of the file that `write` makes at `path`, hashed as it grows. Once that is over a kibibyte, `write` must not
    /// change what it has written below the offset `settled`.
    pub(crate) fn while_writing<E: From<io::Error>>(
        path: &Path,
        settled: u64,
        write: impl FnOnce() -> Result<(), E>,
    ) -> Result<Self, E> {
        fs_err::File::create(path)?;
        std::thread::scope(|threads| {
            let follow = |algorithm: Algorithm| {
                let (writer, ended) = mpsc::channel();
                let hash = move || {
                    algorithm.of_stream(Growing {
                        file: fs_err::File::open(path)?,
                        settled,
                        ended,
                    })
                };
                (writer, threads.spawn(hash))
            };
            let followers = [Algorithm::Md5, Algorithm::Sha256].map(follow);
            write()?;
            let [md5, sha256] = followers.map(|(_writer, thread)| thread).map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            let (md5, sha256) = (md5?, sha256?);
            Ok(Self {
                sha256: sha256.hex,
                md5: md5.hex,
                size: md5.size,
            })
        })
    }
}

/// A file that another thread is still writing.
struct Growing {
    file: fs_err::File,
    settled: u64,
    /// Its sender is dropped when the file is whole.
    ended: Receiver<()>,
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.stream_position()? + buffer.len().max(1024) as u64;
        while end > self.settled.min(self.file.metadata()?.len()) {
            if self.ended.recv_timeout(Duration::from_millis(1))
                == Err(RecvTimeoutError::Disconnected)
            {
                break;
            }
        }
        self.file.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_growing_file_is_hashed_as_it_ends_up() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let settled = 3 << 20;
        let digests = Digests::while_writing(&path, settled, || {
            let file = std::fs::File::create(&path)?;
            for (offset, byte, length) in [
                (0, 1, 100),
                (0, 2, 2 << 20),
                (2 << 20, 3, 2 << 20),
                (settled, 4, 9),
            ] {
                file.write_all_at(&vec![byte; length], offset)?;
                std::thread::sleep(Duration::from_millis(20));
            }
            io::Result::Ok(())
        });
        assert_eq!(digests.unwrap(), Digests::of(&path).unwrap());
    }
}
