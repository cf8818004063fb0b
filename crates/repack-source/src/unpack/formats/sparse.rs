//! GNU's sparse files in pax tarballs, whose entries hold only the parts that are not holes.

use std::io::{self, Read};

const BLOCK_BYTES: usize = 512;
const MAX_PARTS: u64 = 1_000_000;

/// The `GNU.sparse.*` records of one entry, in any of the versions 0.0, 0.1 and 1.0.
#[derive(Default)]
pub(super) struct Records {
    pub is_sparse: bool,
    major: u64,
    minor: u64,
    size: Option<u64>,
    /// Each part's offset and length, in turn.
    map: Vec<u64>,
}

fn damaged() -> io::Error {
    io::Error::other("the map of a sparse file is damaged")
}

fn number(text: &[u8]) -> io::Result<u64> {
    String::from_utf8_lossy(text).parse().map_err(|_| damaged())
}

impl Records {
    /// `key` is what follows `GNU.sparse.`.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.is_sparse = true;
        match key {
            b"major" => self.major = number(value)?,
            b"minor" => self.minor = number(value)?,
            b"size" | b"realsize" => self.size = Some(number(value)?),
            b"offset" | b"numbytes" | b"map" if !value.is_empty() => {
                for text in value.split(|byte| *byte == b',') {
                    self.map.push(number(text)?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The whole file, from the `stored_size` bytes of its entry.
    pub fn expand<R: Read>(mut self, stored: R, stored_size: u64) -> io::Result<Expanded<R>> {
        let mut stored = stored.take(stored_size);
        match (self.major, self.minor) {
            (0, 0 | 1) => {}
            (1, 0) => self.map = read_map(&mut stored)?,
            (major, minor) => {
                let cause = format!("version {major}.{minor} of sparse files is not supported");
                return Err(io::Error::other(cause));
            }
        }
        let size = self.size.ok_or_else(damaged)?;
        let mut parts = Vec::new();
        let mut end = 0;
        let mut total = 0;
        for pair in self.map.chunks(2) {
            let &[offset, length] = pair else {
                return Err(damaged());
            };
            if offset < end || offset > size || length > size - offset {
                return Err(damaged());
            }
            end = offset + length;
            total += length;
            parts.push(offset..end);
        }
        if total != stored.limit() {
            return Err(damaged());
        }
        parts.push(size..size);
        parts.reverse();
        Ok(Expanded {
            stored: stored.into_inner(),
            parts,
            position: 0,
            size,
        })
    }
}

/// Version 1.0 starts the contents with lines of numbers, the count of parts first, padded to a whole block.
fn read_map(stored: &mut impl Read) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    let mut line = Vec::new();
    loop {
        let mut block = [0; BLOCK_BYTES];
        stored.read_exact(&mut block).map_err(|_| damaged())?;
        for byte in block {
            if byte != b'\n' && line.len() < BLOCK_BYTES {
                line.push(byte);
                continue;
            }
            numbers.push(number(&line)?);
            line.clear();
            let count = numbers[0];
            if count > MAX_PARTS {
                let cause = format!("a sparse file is over the limit of {MAX_PARTS} parts");
                return Err(io::Error::other(cause));
            }
            if numbers.len() as u64 > 2 * count {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

pub(super) struct Expanded<R> {
    stored: R,
    /// Those still to come, the next one last.
    parts: Vec<std::ops::Range<u64>>,
    position: u64,
    pub size: u64,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(part) = self.parts.last() {
            let length = if self.position < part.start {
                io::repeat(0)
                    .take(part.start - self.position)
                    .read(buffer)?
            } else if self.position < part.end {
                (&mut self.stored)
                    .take(part.end - self.position)
                    .read(buffer)?
            } else {
                self.parts.pop();
                continue;
            };
            self.position += length as u64;
            return Ok(length);
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_are_filled_and_a_wrong_map_is_refused() {
        let with_map = format!("{:\0<512}abc", "2\n1\n2\n4\n1\n");
        for (records, stored, expected) in [
            ("size=6 map=1,2,4,1", "abc", Some("\0ab\0c\0")),
            ("size=3 offset=2 numbytes=1", "a", Some("\0\0a")),
            ("major=1 minor=0 realsize=5", &with_map, Some("\0ab\0c")),
            ("size=2 map=2,0", "", Some("\0\0")),
            ("major=2 realsize=1", "a", None),
            ("size=6 map=4,1,1,2", "abc", None),
            ("size=2 map=1,2", "ab", None),
            ("size=6 map=1,2", "abc", None),
            ("map=0,1", "a", None),
        ] {
            let mut parsed = Records::default();
            for record in records.split(' ') {
                let (key, value) = record.split_once('=').unwrap();
                parsed.add(key.as_bytes(), value.as_bytes()).unwrap();
            }
            let file = parsed.expand(stored.as_bytes(), stored.len() as u64);
            let text = file.and_then(io::read_to_string).ok();
            assert_eq!(text.as_deref(), expected, "{records}");
        }
    }
}
