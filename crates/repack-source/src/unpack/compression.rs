//! Decompressors, chosen by the first bytes, since vendors misname their files.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use super::concatenated::{Codec, Concatenated, XZ_MAX_BYTES};
use super::lzw;

/// Servers sometimes compress a compressed file again.
const MAX_LAYERS: usize = 4;
pub(super) const TAR_HEADER_BYTES: usize = 512;
/// How far past an archive's end its checksum is looked for.
const MAX_TRAILING_BYTES: u64 = 1 << 30;

/// A stream whose first bytes are known.
pub(super) struct Peeked<'a> {
    pub start: Vec<u8>,
    /// With `start` still to come.
    pub stream: Box<dyn BufRead + 'a>,
    /// Whether a decompressor gives it.
    pub is_decoded: bool,
}

impl<'a> Peeked<'a> {
    pub fn new(mut input: impl BufRead + 'a) -> io::Result<Self> {
        let mut start = Vec::new();
        (&mut input)
            .take(TAR_HEADER_BYTES as u64)
            .read_to_end(&mut start)?;
        let stream = Box::new(io::Cursor::new(start.clone()).chain(input));
        Ok(Self {
            start,
            stream,
            is_decoded: false,
        })
    }
}

/// Takes off every layer of compression.
pub(super) fn decompressed<'a>(input: impl BufRead + 'a, threads: usize) -> io::Result<Peeked<'a>> {
    let mut layer = Peeked::new(input)?;
    for _ in 0..=MAX_LAYERS {
        let Some(compressor) = Compressor::of(&layer.start) else {
            return Ok(layer);
        };
        layer = Peeked::new(BufReader::new(compressor.decoder(layer.stream, threads)?))?;
        layer.is_decoded = true;
    }
    let cause = format!("it is compressed more than the limit of {MAX_LAYERS} times");
    Err(io::Error::other(cause))
}

/// A compressor's checksum comes after the archive's last entry, and is checked only when it is read.
pub(super) fn check_to_end(stream: impl Read) -> io::Result<()> {
    io::copy(&mut stream.take(MAX_TRAILING_BYTES), &mut io::sink())?;
    Ok(())
}

/// A tarball starts with a file's name, which can look like any magic. So its header's checksum is asked first.
pub(super) fn is_tar(start: &[u8]) -> bool {
    if start.len() != TAR_HEADER_BYTES {
        return false;
    }
    let mut header = tar::Header::from_byte_slice(start).clone();
    let Ok(stored) = header.cksum() else {
        // An empty one is all zeros.
        return start.iter().all(|byte| *byte == 0);
    };
    header.set_cksum();
    // Old tars summed the bytes as signed numbers.
    let signed_less = 256 * start.iter().filter(|byte| !byte.is_ascii()).count() as u32;
    header
        .cksum()
        .is_ok_and(|sum| sum == stored || sum.wrapping_sub(signed_less) == stored)
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Compressor {
    Bzip2,
    Compress,
    Gzip,
    Lzip,
    Lzma,
    Xz,
    Zstd,
    Unsupported(&'static str),
}

impl Compressor {
    fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            _ if is_tar(start) => return None,
            [b'B', b'Z', b'h', ..] => Self::Bzip2,
            [0x1f, 0x9d, ..] => Self::Compress,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'L', b'Z', b'I', b'P', ..] => Self::Lzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // pzstd starts with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [0x89, b'L', b'Z', b'O', ..] => Self::Unsupported("lzop"),
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Unsupported("lz4"),
            // lzma has no magic: these are its usual properties, or any with an unknown size.
            [0x5d, 0, ..]
            | [
                _,
                _,
                _,
                _,
                _,
                0xff,
                0xff,
                0xff,
                0xff,
                0xff,
                0xff,
                0xff,
                0xff,
                0,
                ..,
            ] => Self::Lzma,
            _ => return None,
        })
    }

    pub fn decoder<'a>(
        self,
        input: impl BufRead + 'a,
        threads: usize,
    ) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Bzip2 => Box::new(Concatenated::new(Codec::Bzip2, input)?),
            Self::Compress => Box::new(lzw::Decoder::new(input)?),
            Self::Gzip => Box::new(Concatenated::new(Codec::Gzip, input)?),
            Self::Lzip => {
                let stream = Stream::new_lzip_decoder(XZ_MAX_BYTES, CONCATENATED)?;
                Box::new(XzDecoder::new_stream(input, stream))
            }
            Self::Lzma => {
                let stream = Stream::new_lzma_decoder(XZ_MAX_BYTES)?;
                Box::new(XzDecoder::new_stream(input, stream))
            }
            Self::Xz => Box::new(Concatenated::new(Codec::Xz { threads }, input)?),
            Self::Zstd => Box::new(Concatenated::new(Codec::Zstd, input)?),
            Self::Unsupported(name) => {
                let cause = format!("its compression, {name}, is not supported");
                return Err(io::Error::other(cause));
            }
        })
    }
}
