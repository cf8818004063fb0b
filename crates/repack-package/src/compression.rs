//! zstd settings. They depend on the payload's size and never on the machine, so the bytes do not either.

use std::io::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use zstd::stream::raw::CParameter;

/// Clients refuse a frame whose window is larger.
const MAX_WINDOW_LOG: u32 = 27;
/// Up to here, even the slowest level takes only a second or two.
const SMALL_BYTES: u64 = 4 << 20;
/// Each worker adds a job's buffers to the memory in use.
const MAX_WORKERS: usize = 6;

/// How hard to compress.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// For trying a recipe out.
    Fast,
    /// Smaller than rattler-build's, in a fraction of the time.
    #[default]
    Default,
    /// Smaller than conda-build's, for more time and memory.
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
    pub(crate) fn encoder<W: Write>(
        self,
        output: W,
        bytes: u64,
    ) -> io::Result<zstd::Encoder<'static, W>> {
        let is_small = bytes <= SMALL_BYTES;
        let mut encoder = zstd::Encoder::new(
            output,
            if is_small && self != Self::Fast {
                19
            } else {
                self.level()
            },
        )?;
        encoder.window_log(bytes.next_power_of_two().ilog2().clamp(17, MAX_WINDOW_LOG))?;
        encoder.include_checksum(true)?;
        if !is_small {
            // GPU code repeats itself for each architecture, far apart.
            encoder.long_distance_matching(true)?;
            encoder.multithread(
                std::thread::available_parallelism().map_or(1, |count| count.get().min(MAX_WORKERS))
                    as u32,
            )?;
            self.tuning()
                .iter()
                .try_for_each(|parameter| encoder.set_parameter(*parameter))?;
        }
        Ok(encoder)
    }

    fn level(self) -> i32 {
        match self {
            Self::Fast => 2,
            Self::Default => 5,
            Self::Max => 10,
        }
    }

    /// A fixed job size keeps the bytes the same for any number of workers.
    fn tuning(self) -> &'static [CParameter] {
        use CParameter::{HashLog, JobSize, LdmHashLog, LdmHashRateLog, LdmMinMatch};
        match self {
            Self::Fast => &[JobSize(16 << 20), LdmHashRateLog(8)],
            // Larger tables gain more for their time than a higher level does, and small jobs save memory.
            Self::Default => &[
                JobSize(16 << 20),
                HashLog(21),
                LdmMinMatch(32),
                LdmHashRateLog(6),
                LdmHashLog(21),
            ],
            Self::Max => &[JobSize(256 << 20), HashLog(25)],
        }
    }
}
