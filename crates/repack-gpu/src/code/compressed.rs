//! Reading a compressed offload bundle: a header, then a whole bundle in zlib or zstd.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::ops::Range;

use repack_elf::bytes::{first_bytes, number, reader};

use super::bundle;
use super::compression::{Compression, MAGIC, Method};
use super::container::{Container, Layout};

/// Bounds the work that a damaged header can cause.
const MAX_PLAIN_BYTES: u64 = 16 << 30;

pub(super) fn read(file: &File, rest: &Range<u64>) -> Option<Container> {
    let header: [u8; 32] = first_bytes(file, rest)?;
    let version = number(&header[4..6]) as u16;
    let (total, plain, hash) = match version {
        1 => (None, 8..12, 12..20),
        2 => (Some(8..12), 12..16, 16..24),
        3 => (Some(8..16), 16..24, 24..32),
        _ => return None,
    };
    let compression = Compression {
        version,
        method: *[Method::Zlib, Method::Zstd].get(number(&header[6..8]) as usize)?,
        plain_bytes: number(&header[plain]),
        hash: header[hash].try_into().ok()?,
    };
    if !header.starts_with(MAGIC) || compression.plain_bytes > MAX_PLAIN_BYTES {
        return None;
    }
    let data = rest.start + compression.header_bytes()..rest.end;
    let end = match total {
        Some(field) => rest.start.checked_add(number(&header[field]))?,
        None => end_of_stream(file, &data, compression).ok()?,
    };
    if !(data.start..=data.end).contains(&end) {
        return None;
    }
    let stream = BufReader::new(reader(file, &(data.start..end)).ok()?);
    let entries = bundle::read_table(compression.decoder(stream).ok()?)?;
    (bundle::size_of(&entries) <= compression.plain_bytes).then_some(Container {
        range: rest.start..end,
        layout: Layout::CompressedBundle(compression),
        entries,
    })
}

fn end_of_stream(mut file: &File, data: &Range<u64>, compression: Compression) -> io::Result<u64> {
    let mut stream = BufReader::new(reader(file, data)?);
    io::copy(&mut compression.decoder(&mut stream)?, &mut io::sink())?;
    Ok(file.stream_position()? - stream.buffer().len() as u64)
}
