//! What a format is, and what it is given.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use crate::fetched::Progress;
use crate::unpack::tree::Tree;

pub(crate) struct Format {
    /// What its files start with.
    pub magic: &'static [u8],
    pub unpack: fn(&Archive, &Tree) -> io::Result<()>,
}

pub(crate) struct Archive<'a> {
    pub path: &'a Path,
    pub size: u64,
    /// How many threads may decode it.
    pub threads: usize,
    pub progress: Progress<'a>,
}

impl Archive<'_> {
    /// Its bytes in order, with the progress reported as they are read.
    pub fn stream(&self) -> io::Result<impl BufRead> {
        let counted = Counted {
            file: fs_err::File::open(self.path)?,
            done: 0,
            archive: self,
        };
        Ok(BufReader::with_capacity(1 << 20, counted))
    }
}

struct Counted<'a> {
    file: fs_err::File,
    done: u64,
    archive: &'a Archive<'a>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.done += length as u64;
        (self.archive.progress)(self.done, Some(self.archive.size));
        Ok(length)
    }
}
