//! The header of a compressed offload bundle.

use std::io::{self, BufRead, Read};

pub(super) const MAGIC: &[u8] = b"CCOB";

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
