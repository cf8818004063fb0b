//! The GPU targets in NVIDIA's fat binaries and in clang's offload bundles.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const FATBIN_MAGIC: u64 = 0xBA55_ED50;
const BUNDLE_MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const DAMAGED: &str = "its GPU code is damaged or in an unknown layout";

/// A GPU that a binary has code for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuTarget {
    /// NVIDIA machine code: 90 is `sm_90`. The suffix `a` ties it to one chip.
    Sass(u32, &'static str),
    /// NVIDIA PTX, which the driver compiles for that GPU and later ones.
    Ptx(u32, &'static str),
    /// An AMD processor, such as `gfx90a`.
    Amd(String),
}

impl GpuTarget {
    /// The compute capability, times ten, of an NVIDIA target.
    pub fn capability(&self) -> Option<u32> {
        match self {
            Self::Sass(capability, _) | Self::Ptx(capability, _) => Some(*capability),
            Self::Amd(_) => None,
        }
    }

    /// Machine code runs on later GPUs of its major, and PTX on all later ones.
    pub(crate) fn runs_on(&self, gpu: u32) -> bool {
        match *self {
            Self::Sass(capability, "a") | Self::Ptx(capability, "a") => capability == gpu,
            Self::Sass(capability, _) | Self::Ptx(capability, "f") => {
                capability <= gpu && capability / 10 == gpu / 10
            }
            Self::Ptx(capability, _) => capability <= gpu,
            Self::Amd(_) => false,
        }
    }
}

impl fmt::Display for GpuTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sass(capability, suffix) => write!(f, "sm_{capability}{suffix}"),
            Self::Ptx(capability, suffix) => write!(f, "compute_{capability}{suffix}"),
            Self::Amd(name) => f.write_str(name),
        }
    }
}

pub(super) type Scan =
    fn(&std::fs::File, Range<u64>, &mut BTreeSet<GpuTarget>) -> Result<(), &'static str>;

fn bytes<const N: usize>(file: &impl FileExt, at: u64, end: u64) -> Result<[u8; N], &'static str> {
    let mut bytes = [0; N];
    let fits = at.checked_add(N as u64).is_some_and(|stop| stop <= end);
    if fits && file.read_exact_at(&mut bytes, at).is_ok() {
        Ok(bytes)
    } else {
        Err(DAMAGED)
    }
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian
        .iter()
        .rev()
        .fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// The first position from `at` on that is not padding.
fn skip_padding(file: &impl FileExt, mut at: u64, end: u64) -> Result<Option<u64>, &'static str> {
    let mut block = [0; 512];
    while at < end {
        let block = &mut block[..(end - at).min(512) as usize];
        file.read_exact_at(block, at).map_err(|_| DAMAGED)?;
        match block.iter().position(|byte| *byte != 0) {
            Some(offset) => return Ok(Some(at + offset as u64)),
            None => at += block.len() as u64,
        }
    }
    Ok(None)
}

pub(super) fn cuda(
    file: &std::fs::File,
    section: Range<u64>,
    targets: &mut BTreeSet<GpuTarget>,
) -> Result<(), &'static str> {
    let mut next = section.start;
    while let Some(start) = skip_padding(file, next, section.end)? {
        let header: [u8; 16] = bytes(file, start, section.end)?;
        let mut at = start + number(&header[6..8]);
        next = at.saturating_add(number(&header[8..16]));
        if number(&header[..4]) != FATBIN_MAGIC || at < start + 16 || next > section.end {
            return Err(DAMAGED);
        }
        while at < next {
            let entry: [u8; 48] = bytes(file, at, next)?;
            let capability = number(&entry[28..32]) as u32;
            let suffix = ["", "a", "f", "a"][(number(&entry[40..44]) >> 20 & 3) as usize];
            targets.extend(match number(&entry[..2]) {
                1 => Some(GpuTarget::Ptx(capability, suffix)),
                // All machine code runs on its family, so cuobjdump shows no `f` for it either.
                2 => Some(GpuTarget::Sass(capability, suffix.trim_end_matches('f'))),
                _ => None,
            });
            let header_bytes = Some(number(&entry[4..8]))
                .filter(|size| *size >= 48)
                .ok_or(DAMAGED)?;
            at = (at + header_bytes).saturating_add(number(&entry[8..16]));
        }
    }
    Ok(())
}

pub(super) fn hip(
    file: &std::fs::File,
    section: Range<u64>,
    targets: &mut BTreeSet<GpuTarget>,
) -> Result<(), &'static str> {
    let mut next = section.start;
    while let Some(start) = skip_padding(file, next, section.end)? {
        let header: [u8; 32] = bytes(file, start, section.end)?;
        if !header.starts_with(BUNDLE_MAGIC) {
            return Err(if header.starts_with(b"CCOB") {
                "its offload bundles are compressed, which repack cannot read"
            } else {
                DAMAGED
            });
        }
        let mut at = start + 32;
        next = at;
        for _ in 0..number(&header[24..]) {
            let entry: [u8; 24] = bytes(file, at, section.end)?;
            let mut id = vec![
                0;
                Some(number(&entry[16..]))
                    .filter(|length| (1..=1024).contains(length))
                    .ok_or(DAMAGED)? as usize
            ];
            file.read_exact_at(&mut id, at + 24).map_err(|_| DAMAGED)?;
            at += 24 + id.len() as u64;
            next = next.max(at).max(
                start
                    .saturating_add(number(&entry[..8]))
                    .saturating_add(number(&entry[8..16])),
            );
            // As in `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
            let id = String::from_utf8_lossy(&id);
            targets.extend(
                id.find("gfx")
                    .and_then(|name| id[name..].split(':').next())
                    .map(|name| GpuTarget::Amd(name.to_owned())),
            );
        }
    }
    Ok(())
}
