//! Decompressors, chosen by the first bytes, since vendors misname their files.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, MtStreamBuilder, Stream};

use super::lzw;

/// Where blocks need more than this, xz decodes on fewer threads.
pub const XZ_BYTES_PER_THREAD: u64 = 200 << 20;
const XZ_MAX_BYTES: u64 = 2 << 30;
/// Servers sometimes compress a compressed file again.
const MAX_LAYERS: usize = 4;
const TAR_HEADER_BYTES: usize = 512;

/// A stream whose first bytes are known.
pub(super) struct Peeked<'a> {
    pub start: Vec<u8>,
    /// With `start` still to come.
    pub stream: Box<dyn BufRead + 'a>,
}

impl<'a> Peeked<'a> {
    pub fn new(mut input: impl BufRead + 'a) -> io::Result<Self> {
        let mut start = Vec::new();
        (&mut input)
            .take(TAR_HEADER_BYTES as u64)
            .read_to_end(&mut start)?;
        let stream = Box::new(io::Cursor::new(start.clone()).chain(input));
        Ok(Self { start, stream })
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
    }
    let cause = format!("it is compressed more than the limit of {MAX_LAYERS} times");
    Err(io::Error::other(cause))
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
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Compress => Box::new(lzw::Decoder::new(input)?),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Lzip => {
                let stream = Stream::new_lzip_decoder(XZ_MAX_BYTES, CONCATENATED)?;
                Box::new(XzDecoder::new_stream(input, stream))
            }
            Self::Lzma => {
                let stream = Stream::new_lzma_decoder(XZ_MAX_BYTES)?;
                Box::new(XzDecoder::new_stream(input, stream))
            }
            Self::Xz => Box::new(ThreadedXz {
                decoder: Some(xz_stream(input, threads)?),
                threads,
            }),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            Self::Unsupported(name) => {
                let cause = format!("its compression, {name}, is not supported");
                return Err(io::Error::other(cause));
            }
        })
    }
}

fn xz_stream<R: BufRead>(input: R, threads: usize) -> io::Result<XzDecoder<R>> {
    let stream = MtStreamBuilder::new()
        .threads(threads as u32)
        .memlimit_threading(threads as u64 * XZ_BYTES_PER_THREAD)
        .memlimit_stop(XZ_MAX_BYTES)
        .decoder()?;
    Ok(XzDecoder::new_stream(input, stream))
}

/// liblzma's threaded decoder stops after one stream, so each further one gets a new decoder.
struct ThreadedXz<R: BufRead> {
    decoder: Option<XzDecoder<R>>,
    threads: usize,
}

impl<R: BufRead> Read for ThreadedXz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.decoder.take() {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                self.decoder = Some(decoder);
                return Ok(length);
            }
            let mut input = decoder.into_inner();
            // Streams may be separated by zero bytes.
            while input.fill_buf()?.first() == Some(&0) {
                input.consume(1);
            }
            if !input.fill_buf()?.is_empty() {
                self.decoder = Some(xz_stream(input, self.threads)?);
            }
        }
        Ok(0)
    }
}
