//! One read of a file, which gives its hash as it will be packed and finds what should not be in it.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memchr::memmem::Finder;
use rattler_digest::Sha256;
use rattler_digest::digest::Digest;

const CHUNK_BYTES: usize = 1 << 18;
const PREFIX_BYTES: usize = 255;
/// The placeholder that recipes may write themselves.
pub(crate) const LEGACY_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

fn padded(start: &str, length: usize) -> String {
    let padding = "_placehold"
        .chars()
        .cycle()
        .take(length.saturating_sub(start.len()));
    start.chars().chain(padding).collect()
}

/// The host prefix under `scratch`. It is long because a path inside a binary can only shrink.
pub fn padded_prefix(scratch: &Path) -> PathBuf {
    padded(&scratch.join("host").to_string_lossy(), PREFIX_BYTES).into()
}

/// What one read of a file shows.
#[derive(Debug, Clone)]
pub struct Scan {
    /// With the placeholder in place of the build prefix.
    pub sha256: String,
    pub size: u64,
    pub is_executable: bool,
    pub found: Found,
    pub(crate) modified: SystemTime,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Found {
    /// Which makes the file a binary.
    pub nul: bool,
    pub prefix: bool,
    pub legacy_placeholder: bool,
    /// The path of the work folder or the build environment.
    pub build_path: bool,
    /// The names of the secrets.
    pub secrets: BTreeSet<String>,
}

/// Scans the files of one build.
pub struct Scanner {
    prefix: Vec<u8>,
    /// As long as the prefix, and the same whatever the folder, so that a package does not depend on that.
    pub(crate) placeholder: String,
    scratch: Finder<'static>,
    legacy_placeholder: Finder<'static>,
    secrets: Vec<(String, Finder<'static>)>,
}

impl Scanner {
    /// `build_prefix` must lie directly in the build's scratch folder.
    pub fn new(build_prefix: &Path) -> Self {
        let prefix = build_prefix.as_os_str().as_bytes().to_vec();
        let scratch = build_prefix.parent().unwrap_or(build_prefix);
        Self {
            placeholder: padded("/opt/repack/host", prefix.len()),
            prefix,
            scratch: Finder::new(scratch.as_os_str().as_bytes()).into_owned(),
            legacy_placeholder: Finder::new(LEGACY_PLACEHOLDER).into_owned(),
            secrets: Vec::new(),
        }
    }

    pub fn look_for_secret(&mut self, name: &str, value: &str) {
        // Chunks overlap by the prefix's length, and no more of the value is needed to know it.
        let start = &value.as_bytes()[..value.len().min(self.prefix.len())];
        self.secrets
            .push((name.to_owned(), Finder::new(start).into_owned()));
    }

    pub fn scan(&self, path: &Path) -> io::Result<Scan> {
        let file = fs_err::File::open(path)?;
        let metadata = file.metadata()?;
        let mut reader = self.reader(file);
        let mut digest = Sha256::new();
        let mut size = 0;
        while let chunk @ [_, ..] = reader.fill_buf()? {
            let length = chunk.len();
            digest.update(chunk);
            size += length as u64;
            reader.consume(length);
        }
        Ok(Scan {
            sha256: hex::encode(digest.finalize()),
            size,
            is_executable: metadata.permissions().mode() & 0o100 != 0,
            found: reader.found,
            modified: metadata.modified()?,
        })
    }

    /// Gives the bytes of `input` as they are packed.
    pub(crate) fn reader<R: Read>(&self, input: R) -> Scanning<'_, R> {
        Scanning {
            input,
            scanner: self,
            buffer: Vec::new(),
            ready: 0..0,
            found: Found::default(),
        }
    }
}

pub(crate) struct Scanning<'a, R> {
    input: R,
    scanner: &'a Scanner,
    buffer: Vec<u8>,
    /// The part of the buffer that has been scanned and not yet handed on.
    ready: Range<usize>,
    found: Found,
}

impl<R: Read> Scanning<'_, R> {
    fn refill(&mut self) -> io::Result<()> {
        let scanner = self.scanner;
        self.buffer.drain(..self.ready.end);
        let is_last = (&mut self.input)
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut self.buffer)?
            < CHUNK_BYTES;
        // A path may lie across two chunks, so the end of this one waits for the next.
        let held_back = if is_last { 0 } else { scanner.prefix.len() };
        self.ready = 0..self.buffer.len() - held_back;
        self.replace_prefix();
        self.found.nul = self.found.nul || memchr::memchr(0, &self.buffer).is_some();
        self.found.legacy_placeholder |= scanner.legacy_placeholder.find(&self.buffer).is_some();
        for (name, value) in &scanner.secrets {
            if value.find(&self.buffer).is_some() {
                self.found.secrets.insert(name.clone());
            }
        }
        Ok(())
    }

    /// The prefix starts with the scratch folder's path, so one search finds both.
    fn replace_prefix(&mut self) {
        let Scanner {
            prefix,
            placeholder,
            scratch,
            ..
        } = self.scanner;
        let mut from = 0;
        while let Some(offset) = scratch.find(&self.buffer[from..]) {
            let at = from + offset;
            if at >= self.ready.end {
                break;
            } else if self.buffer[at..].starts_with(prefix) {
                self.buffer[at..at + prefix.len()].copy_from_slice(placeholder.as_bytes());
                self.found.prefix = true;
            } else {
                self.found.build_path = true;
            }
            from = at + 1;
        }
    }
}

impl<R: Read> BufRead for Scanning<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ready.is_empty() {
            self.refill()?;
        }
        Ok(&self.buffer[self.ready.clone()])
    }

    fn consume(&mut self, length: usize) {
        self.ready.start += length;
    }
}

impl<R: Read> Read for Scanning<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prefix_and_secrets_are_found_wherever_a_chunk_ends() {
        let prefix = "/scratch/host_placehold";
        let mut scanner = Scanner::new(prefix.as_ref());
        scanner.look_for_secret("PASSWORD", "hunter2");
        for offset in CHUNK_BYTES - 60..CHUNK_BYTES + 5 {
            let text = format!("{}{prefix}/lib hunter2", "x".repeat(offset));
            let mut reader = scanner.reader(text.as_bytes());
            assert_eq!(
                io::read_to_string(&mut reader).unwrap(),
                text.replace(prefix, "/opt/repack/host_placeh")
            );
            let secrets = BTreeSet::from(["PASSWORD".to_owned()]);
            assert_eq!(
                reader.found,
                Found {
                    prefix: true,
                    secrets,
                    ..Found::default()
                }
            );
        }
    }
}
