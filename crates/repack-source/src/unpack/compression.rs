//! Decompressors, chosen by suffix.

use std::io::{self, BufRead, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{MtStreamBuilder, Stream};

/// Where blocks need more than this, xz decodes on fewer threads.
pub const XZ_BYTES_PER_THREAD: u64 = 200 << 20;
const XZ_MAX_BYTES: u64 = 2 << 30;

pub(super) fn decoder<'a>(
    suffix: &str,
    input: impl BufRead + 'a,
    threads: usize,
) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match suffix {
        "tar" | "none" => Box::new(input),
        "gz" | "tgz" | "gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        "bz2" | "tbz2" | "tbz" | "bzip2" => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        "xz" | "txz" => Box::new(ThreadedXz {
            decoder: Some(xz_stream(input, threads)?),
            threads,
        }),
        "lzma" => Box::new(XzDecoder::new_stream(
            input,
            Stream::new_lzma_decoder(XZ_MAX_BYTES)?,
        )),
        "zst" | "zstd" => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        _ => {
            return Err(io::Error::other(format!(
                "its compression, {suffix}, is not supported"
            )));
        }
    })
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
