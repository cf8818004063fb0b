//! A reader that hashes a file, and finds the build's paths in it, on its way into the package.

use std::io::{self, Read};

use memchr::memmem::Finder;
use rattler_digest::Sha256;
use rattler_digest::digest::Digest;

const CHUNK_BYTES: usize = 1 << 18;

pub(crate) struct Needles {
    /// The host prefix, and the text of the same length that stands for it in the package.
    pub prefix: (Finder<'static>, Vec<u8>),
    /// The folder that holds the prefixes and the sources.
    pub scratch: Finder<'static>,
    /// The placeholder that recipes may write themselves.
    pub legacy: Finder<'static>,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub digest: Sha256,
    pub bytes: u64,
    pub nul: bool,
    pub prefix: bool,
    pub scratch: bool,
    pub legacy: bool,
}

pub(crate) struct Scanner<'a, R> {
    input: R,
    needles: &'a Needles,
    buffer: Vec<u8>,
    /// The part of the buffer that has been scanned and not yet handed on.
    ready: std::ops::Range<usize>,
    pub seen: Seen,
}

impl<'a, R: Read> Scanner<'a, R> {
    pub fn new(input: R, needles: &'a Needles) -> Self {
        Self {
            input,
            needles,
            buffer: Vec::new(),
            ready: 0..0,
            seen: Seen::default(),
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.ready.end);
        let at_end = (&mut self.input)
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut self.buffer)?
            < CHUNK_BYTES;
        let Needles {
            prefix: (prefix, stand_in),
            scratch,
            legacy,
        } = self.needles;
        // A path may lie across two chunks, so the end of this one waits for the next.
        let end = if at_end {
            self.buffer.len()
        } else {
            self.buffer.len() - stand_in.len()
        };
        let mut from = 0;
        while let Some(at) = scratch
            .find(&self.buffer[from..])
            .map(|at| from + at)
            .filter(|at| *at < end)
        {
            let is_prefix = self.buffer[at..].starts_with(prefix.needle());
            if is_prefix {
                self.buffer[at..at + stand_in.len()].copy_from_slice(stand_in);
            }
            self.seen.prefix |= is_prefix;
            self.seen.scratch |= !is_prefix;
            from = at + 1;
        }
        self.seen.legacy = self.seen.legacy || legacy.find(&self.buffer).is_some();
        self.seen.nul = self.seen.nul || memchr::memchr(0, &self.buffer).is_some();
        self.seen.digest.update(&self.buffer[..end]);
        self.seen.bytes += end as u64;
        self.ready = 0..end;
        Ok(())
    }
}

impl<R: Read> Read for Scanner<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            self.refill()?;
        }
        let length = (&self.buffer[self.ready.clone()]).read(out)?;
        self.ready.start += length;
        Ok(length)
    }
}

#[test]
fn the_prefix_is_replaced_wherever_a_chunk_ends() {
    let finder = |text: &str| Finder::new(text).into_owned();
    let needles = Needles {
        prefix: (finder("/work/host"), b"/opt/place".to_vec()),
        scratch: finder("/work"),
        legacy: finder("/old"),
    };
    for offset in CHUNK_BYTES - 25..CHUNK_BYTES + 5 {
        let text = format!("{}/work/host/lib", "x".repeat(offset));
        let mut scanner = Scanner::new(text.as_bytes(), &needles);
        let packed = io::read_to_string(&mut scanner).unwrap();
        assert_eq!(packed, text.replace("/work/host", "/opt/place"));
        assert!(scanner.seen.prefix && !scanner.seen.scratch);
        assert_eq!(scanner.seen.digest.finalize(), Sha256::digest(packed));
    }
}
