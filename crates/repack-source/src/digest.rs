//! Hashing a stream once for every checksum that a recipe gives.

use std::io::{self, Write};
use std::path::Path;

use repack_digest::Algorithm;
use sha2::digest::DynDigest;
use sha2::{Digest, Sha256};

use crate::error::Error;

/// Digests in lower-case hexadecimal, by algorithm.
pub type Expected<'a> = &'a [(Algorithm, &'a str)];

pub(crate) fn sha256_in<'a>(expected: Expected<'a>) -> Option<&'a str> {
    expected
        .iter()
        .find(|(algorithm, _)| *algorithm == Algorithm::Sha256)
        .map(|(_, hex)| *hex)
}

pub(crate) struct Hasher<'a> {
    expected: Expected<'a>,
    sha256: Sha256,
    others: Vec<(Algorithm, Box<dyn DynDigest + Send>)>,
    pub length: u64,
}

impl<'a> Hasher<'a> {
    pub fn new(expected: Expected<'a>) -> Self {
        let others = expected
            .iter()
            .filter(|(algorithm, _)| *algorithm != Algorithm::Sha256)
            .map(|(algorithm, _)| (*algorithm, algorithm.hasher()))
            .collect();
        Self {
            expected,
            sha256: Sha256::new(),
            others,
            length: 0,
        }
    }

    pub fn of_file(path: &Path, expected: Expected<'a>) -> io::Result<Self> {
        let mut hasher = Self::new(expected);
        io::copy(
            &mut io::BufReader::with_capacity(1 << 20, fs_err::File::open(path)?),
            &mut hasher,
        )?;
        Ok(hasher)
    }

    pub fn sha256(self) -> String {
        hex::encode(self.sha256.finalize())
    }

    /// The sha256, if every expected digest matches.
    pub fn verify(self, place: &str) -> Result<String, Error> {
        let sha256 = hex::encode(self.sha256.finalize());
        let mut actual: Vec<_> = self
            .others
            .into_iter()
            .map(|(name, digest)| (name, hex::encode(digest.finalize())))
            .collect();
        actual.push((Algorithm::Sha256, sha256.clone()));
        for (algorithm, expected) in self.expected {
            let actual = actual
                .iter()
                .find(|(name, _)| name == algorithm)
                .map_or("", |(_, hex)| hex);
            if actual != *expected {
                let place = repack_http::redact(place);
                return Err(Error::Mismatch {
                    place,
                    algorithm: *algorithm,
                    expected: expected.to_string(),
                    actual: actual.to_owned(),
                });
            }
        }
        Ok(sha256)
    }
}

impl Write for Hasher<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Digest::update(&mut self.sha256, bytes);
        for (_, digest) in &mut self.others {
            digest.update(bytes);
        }
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
