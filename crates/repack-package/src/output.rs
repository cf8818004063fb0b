//! The file that a package is written to.

use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

/// Reports its first failed write, and skips the later ones: a dropped `ZipWriter` tries to finish
/// its archive, and would print the same failure on stderr.
pub(crate) struct Output {
    file: fs_err::File,
    has_failed: bool,
}

impl Output {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: fs_err::File::create(path)?,
            has_failed: false,
        })
    }

    /// Fails if any write did.
    pub(crate) fn close(self) -> io::Result<()> {
        if self.has_failed {
            Err(io::Error::other("the package was not written whole"))
        } else {
            Ok(())
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.has_failed {
            return self
                .file
                .seek_relative(bytes.len() as i64)
                .map(|()| bytes.len());
        }
        self.file
            .write_all(bytes)
            .inspect_err(|_| self.has_failed = true)
            .map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
