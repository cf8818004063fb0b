//! Hashing files and streams.

use std::io::{self, BufReader, Read};
use std::path::Path;

use rattler_digest::digest::Digest;
use rattler_digest::{HashingWriter, Md5, Sha256, compute_bytes_digest};

const CHUNK_BYTES: usize = 1 << 18;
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
                md5: hex::encode(compute_bytes_digest::<Md5>(&bytes)),
                size: bytes.len() as u64,
            });
        }
        let (md5, sha256) = rayon::join(|| digest_of::<Md5>(file), || sha256_of(path));
        Ok(Self {
            sha256: sha256?,
            md5: md5?.hex,
            size,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Hashed {
    pub hex: String,
    pub size: u64,
}

/// rattler's own helper for files reads 8 KiB at a time, which is slow for gigabytes.
pub(crate) fn digest_of<D: Digest + Default>(input: impl Read) -> io::Result<Hashed> {
    let mut hasher = HashingWriter::<_, D>::new(io::sink());
    let size = io::copy(
        &mut BufReader::with_capacity(CHUNK_BYTES, input),
        &mut hasher,
    )?;
    let (_, digest) = hasher.finalize();
    Ok(Hashed {
        hex: hex::encode(digest),
        size,
    })
}

/// A file's sha256, in lower-case hexadecimal.
pub fn sha256_of(path: &Path) -> io::Result<String> {
    Ok(digest_of::<Sha256>(fs_err::File::open(path)?)?.hex)
}

pub fn sha256_of_bytes(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(compute_bytes_digest::<Sha256>(bytes))
}
