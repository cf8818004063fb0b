//! A file that the server derives from an index. It has no name, and goes with its last reader.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rattler_digest::{HashingWriter, Sha256};
use repack_channel::StoredFile;

/// Several times conda-forge's largest.
pub(crate) const MAX_INDEX_BYTES: u64 = 2 << 30;
const BUFFER_BYTES: usize = 1 << 17;

pub(crate) struct View {
    file: Arc<File>,
    size: u64,
    sha256: String,
}

impl View {
    pub fn write(
        folder: &Path,
        compress: bool,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let buffered = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
            write(&mut out)?;
            out.flush()
        };
        let mut file = HashingWriter::<_, Sha256>::new(tempfile::tempfile_in(folder)?);
        if compress {
            let mut encoder = zstd::Encoder::new(&mut file, 3)?;
            buffered(&mut encoder)?;
            encoder.finish()?;
        } else {
            buffered(&mut file)?;
        }
        let (file, sha256) = file.finalize();
        Ok(Self {
            size: file.metadata()?.len(),
            file: Arc::new(file),
            sha256: hex::encode(sha256),
        })
    }

    pub fn to_send(&self) -> StoredFile {
        StoredFile::on_disk(self.file.clone(), self.size, self.sha256.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.size == 0
    }

    pub fn decoded(&self, key: &str) -> io::Result<BufReader<Box<dyn Read + '_>>> {
        decoded(key, &self.file, self.size)
    }

    pub fn read_at(&self, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// The start of a file, read without its cursor, which all who hold the file share.
struct Start<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Start<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// The first `size` bytes of `file`, decompressed if `key` says so.
pub(crate) fn decoded<'a>(
    key: &str,
    file: &'a File,
    size: u64,
) -> io::Result<BufReader<Box<dyn Read + 'a>>> {
    let stored = Start { file, offset: 0 }.take(size);
    let bytes: Box<dyn Read> = match key.ends_with(".zst") {
        true => Box::new(zstd::Decoder::new(stored)?.take(MAX_INDEX_BYTES)),
        false => Box::new(stored),
    };
    Ok(BufReader::with_capacity(BUFFER_BYTES, bytes))
}
