//! Hashing a stream once for every checksum that a recipe gives.

use std::io::{self, Write};
use std::path::Path;

use sha2::digest::DynDigest;
use sha2::{Digest, Sha256};

use crate::error::Error;

/// Digests in lower-case hexadecimal, by algorithm.
pub(crate) type Expected<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn sha256_in<'a>(expected: Expected<'a>) -> Option<&'a str> {
    expected
        .iter()
        .find(|(algorithm, _)| *algorithm == "sha256")
        .map(|(_, hex)| *hex)
}

pub(crate) fn sha256_of(text: &str) -> String {
    hex::encode(rattler_digest::compute_bytes_digest::<Sha256>(text))
}

pub(crate) struct Hasher<'a> {
    expected: Expected<'a>,
    sha256: Sha256,
    others: Vec<(&'a str, Box<dyn DynDigest + Send>)>,
    pub length: u64,
}

impl<'a> Hasher<'a> {
    pub fn new(expected: Expected<'a>) -> Self {
        let start = |algorithm: &str| -> Option<Box<dyn DynDigest + Send>> {
            Some(match algorithm {
                "md5" => Box::new(md5::Md5::new()),
                "sha1" => Box::new(sha1::Sha1::new()),
                "sha224" => Box::new(sha2::Sha224::new()),
                "sha384" => Box::new(sha2::Sha384::new()),
                "sha512" => Box::new(sha2::Sha512::new()),
                _ => return None,
            })
        };
        let others = expected
            .iter()
            .filter_map(|(algorithm, _)| Some((*algorithm, start(algorithm)?)))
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
        actual.push(("sha256", sha256.clone()));
        for (algorithm, expected) in self.expected {
            let actual = actual
                .iter()
                .find(|(name, _)| name == algorithm)
                .map_or("", |(_, hex)| hex);
            if actual != *expected {
                let place = repack_http::redact(place);
                return Err(Error::Mismatch {
                    place,
                    algorithm: algorithm.to_string(),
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
