//! The digests of a package's file.

use std::io::{self, Read};
use std::path::Path;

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
}
