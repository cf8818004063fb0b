//! Compressed streams that follow each other in one file, as parallel compressors write them.
//!
//! Bytes after the last stream, such as padding or a signature, are ignored, as gzip and libarchive ignore them.

use std::io::{self, BufRead, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::MtStreamBuilder;

/// Where blocks need more than this, xz decodes on fewer threads.
pub const XZ_BYTES_PER_THREAD: u64 = 200 << 20;
pub(super) const XZ_MAX_BYTES: u64 = 2 << 30;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Bzip2,
    Gzip,
    Xz { threads: usize },
    Zstd,
}

/// The decoder of one stream.
enum Decoder<R: BufRead> {
    Bzip2(bzip2::bufread::BzDecoder<R>),
    Gzip(flate2::bufread::GzDecoder<R>),
    Xz(XzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
}

pub(super) struct Concatenated<R: BufRead> {
    codec: Codec,
    /// `None` after the last stream.
    decoder: Option<Decoder<R>>,
}

impl Codec {
    fn can_start_with(self, byte: u8) -> bool {
        match self {
            Self::Bzip2 => byte == b'B',
            Self::Gzip => byte == 0x1f,
            Self::Xz { .. } => byte == 0xfd,
            Self::Zstd => matches!(byte, 0x28 | 0x50..=0x5f),
        }
    }

    fn decoder<R: BufRead>(self, input: R) -> io::Result<Decoder<R>> {
        Ok(match self {
            Self::Bzip2 => Decoder::Bzip2(bzip2::bufread::BzDecoder::new(input)),
            Self::Gzip => Decoder::Gzip(flate2::bufread::GzDecoder::new(input)),
            Self::Xz { threads } => {
                let stream = MtStreamBuilder::new()
                    .threads(threads as u32)
                    .memlimit_threading(threads as u64 * XZ_BYTES_PER_THREAD)
                    .memlimit_stop(XZ_MAX_BYTES)
                    .decoder()?;
                Decoder::Xz(XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(31)?;
                Decoder::Zstd(decoder)
            }
        })
    }
}

impl<R: BufRead> Decoder<R> {
    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::Bzip2(decoder) => decoder,
            Self::Gzip(decoder) => decoder,
            Self::Xz(decoder) => decoder,
            Self::Zstd(decoder) => decoder,
        }
    }

    fn into_input(self) -> R {
        match self {
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Xz(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
        }
    }
}

impl<R: BufRead> Concatenated<R> {
    pub fn new(codec: Codec, input: R) -> io::Result<Self> {
        let decoder = Some(codec.decoder(input)?);
        Ok(Self { codec, decoder })
    }

    fn next_stream(&self, mut input: R) -> io::Result<Option<Decoder<R>>> {
        // Streams may be separated by zero bytes.
        while input.fill_buf()?.first() == Some(&0) {
            input.consume(1);
        }
        match input.fill_buf()?.first() {
            Some(byte) if self.codec.can_start_with(*byte) => self.codec.decoder(input).map(Some),
            _ => Ok(None),
        }
    }
}

/// bzip2 itself says only "invalid data".
fn explain(error: io::Error) -> io::Error {
    match error.get_ref() {
        Some(cause) if cause.is::<bzip2::Error>() => io::Error::other("its bzip2 data is damaged"),
        _ => error,
    }
}

impl<R: BufRead> Read for Concatenated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let length = decoder.reader().read(buffer).map_err(explain)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            if let Some(finished) = self.decoder.take() {
                self.decoder = self.next_stream(finished.into_input())?;
            }
        }
        Ok(0)
    }
}
