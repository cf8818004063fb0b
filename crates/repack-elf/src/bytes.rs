//! Reading parts of a file that is too large to hold.

use std::fs::File;
use std::io::{self, Read, Seek, Take};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// It moves the file's own position, so a file has one reader at a time.
pub fn reader<'a>(mut file: &'a File, range: &Range<u64>) -> io::Result<Take<&'a File>> {
    file.seek(io::SeekFrom::Start(range.start))?;
    Ok(file.take(range.end.saturating_sub(range.start)))
}

/// The first `N` bytes of `range`, if it has so many.
pub fn first_bytes<const N: usize>(file: &File, range: &Range<u64>) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    let fits = range.end.saturating_sub(range.start) >= N as u64;
    (fits && file.read_exact_at(&mut bytes, range.start).is_ok()).then_some(bytes)
}

/// Reads a field of up to eight bytes.
pub fn number(little_endian: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..little_endian.len()].copy_from_slice(little_endian);
    u64::from_le_bytes(bytes)
}

/// The first position in `range` that is not padding.
pub fn skip_zeros(file: &File, range: &Range<u64>) -> io::Result<Option<u64>> {
    const ZEROS: [u8; 4096] = [0; 4096];
    let mut buffer = ZEROS;
    let mut at = range.start;
    while at < range.end {
        let length = (range.end - at).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..length], at)?;
        if buffer != ZEROS {
            let offset = buffer.iter().take_while(|byte| **byte == 0).count();
            return Ok(Some(at + offset as u64));
        }
        at += length as u64;
    }
    Ok(None)
}

pub fn is_zero(file: &File, range: &Range<u64>) -> io::Result<bool> {
    Ok(skip_zeros(file, range)?.is_none())
}
