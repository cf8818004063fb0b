//! zstd settings. They depend on the payload's size and never on the machine, so the bytes do not either.

use std::io::{self, Write};
use std::str::FromStr;

use zstd::stream::raw::CParameter;

/// Clients refuse a frame whose window is larger.
const MAX_WINDOW_LOG: u32 = 27;
/// Up to here, even the slowest level takes only a second or two.
const SMALL_BYTES: u64 = 4 << 20;
/// Each worker adds a job's buffers to the memory in use.
const MAX_WORKERS: usize = 8;

/// How hard to compress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Compression {
    /// For trying a recipe out.
    Fast,
    /// Smaller than the peers' level 19, in a fraction of the time.
    #[default]
    Default,
    /// Smaller still, for more time and memory.
    Max,
}

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "fast" => Ok(Self::Fast),
            "default" => Ok(Self::Default),
            "max" => Ok(Self::Max),
            _ => Err("expected fast, default or max"),
        }
    }
}

impl Compression {
    /// An encoder for about `bytes` of input.
    pub(crate) fn encoder<W: Write>(self, output: W, bytes: u64) -> io::Result<zstd::Encoder<'static, W>> {
        let (level, job_bytes, hash_log) = match self {
            Self::Fast => (3, 32 << 20, None),
            _ if bytes <= SMALL_BYTES => (19, 32 << 20, None),
            Self::Default => (9, 64 << 20, None),
            Self::Max => (12, 256 << 20, Some(25)),
        };
        let window_log = bytes.next_power_of_two().ilog2().clamp(17, MAX_WINDOW_LOG);
        let mut encoder = zstd::Encoder::new(output, level)?;
        encoder.window_log(window_log)?;
        encoder.include_checksum(true)?;
        if bytes > SMALL_BYTES {
            // GPU code repeats itself for each architecture, far apart.
            encoder.long_distance_matching(true)?;
            encoder.multithread(
                std::thread::available_parallelism().map_or(1, |count| count.get().min(MAX_WORKERS)) as u32,
            )?;
            encoder.set_parameter(CParameter::JobSize(job_bytes))?;
        }
        if let Some(hash_log) = hash_log {
            encoder.set_parameter(CParameter::HashLog(hash_log))?;
        }
        Ok(encoder)
    }
}
