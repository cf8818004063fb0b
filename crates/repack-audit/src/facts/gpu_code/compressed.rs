//! A compressed offload bundle (`CCOB`): a header, then a whole bundle in zlib or zstd.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;

use repack_elf::bytes::{first_bytes, number, reader};

use super::bundle;
use super::container::{Container, Layout};

const MAGIC: &[u8] = b"CCOB";
/// Bounds the work that a damaged header can cause.
const MAX_PLAIN_BYTES: u64 = 16 << 30;

/// The header's fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Compression {
    pub version: u16,
    pub method: Method,
    pub plain_bytes: u64,
    /// The start of the plain bundle's MD5.
    pub hash: [u8; 8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Zlib = 0,
    Zstd = 1,
}

impl Compression {
    /// `total_bytes` includes the header. Version 1 does not state it, and version 3 has wider fields.
    pub fn header(&self, total_bytes: u64) -> Vec<u8> {
        let mut header = MAGIC.to_vec();
        header.extend(self.version.to_le_bytes());
        header.extend((self.method as u16).to_le_bytes());
        let width = if self.version == 3 { 8 } else { 4 };
        if self.version > 1 {
            header.extend(&total_bytes.to_le_bytes()[..width]);
        }
        header.extend(&self.plain_bytes.to_le_bytes()[..width]);
        header.extend(self.hash);
        header
    }

    pub fn header_bytes(&self) -> u64 {
        self.header(0).len() as u64
    }

    /// Gives the plain bundle, and reads `data` no further than its compressed stream goes.
    pub fn decoder<'a>(&self, data: impl BufRead + 'a) -> io::Result<impl Read + 'a> {
        let decoder: Box<dyn Read> = match self.method {
            Method::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(data)),
            Method::Zstd => Box::new(zstd::Decoder::with_buffer(data)?.single_frame()),
        };
        // One byte more shows a stream that is too long, and has the decoder read its end.
        Ok(decoder.take(self.plain_bytes + 1))
    }
}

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
