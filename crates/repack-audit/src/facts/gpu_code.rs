//! The GPU targets in NVIDIA's fat binaries and in clang's offload bundles.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::gpu_target::GpuTarget;

/// Why a section could not be read to its end. The targets found before that point still count.
type Problem = &'static str;

const DAMAGED: Problem = "its GPU code is damaged or in an unknown layout";
const COMPRESSED: Problem = "its offload bundles are compressed, which repack cannot read";

const FATBIN_MAGIC: u64 = 0xBA55_ED50;
const FATBIN_PTX: u64 = 1;
const FATBIN_MACHINE_CODE: u64 = 2;
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE_MAGIC: &[u8] = b"CCOB";
const MAX_BUNDLE_ID_BYTES: u64 = 1024;

/// Adds the targets of the fat binaries that lie one after another in `section`.
pub(super) fn scan_cuda(
    file: &File,
    section: Range<u64>,
    targets: &mut BTreeSet<GpuTarget>,
) -> Result<(), Problem> {
    let mut next = section.start;
    while let Some(start) = skip_padding(file, next..section.end)? {
        let header: [u8; 16] = read_start(file, start..section.end)?;
        let magic = number(&header[..4]);
        let header_bytes = number(&header[6..8]);
        let body_bytes = number(&header[8..16]);
        let body_start = start + header_bytes;
        next = body_start.saturating_add(body_bytes);
        if magic != FATBIN_MAGIC || header_bytes < header.len() as u64 || next > section.end {
            return Err(DAMAGED);
        }
        scan_fatbin_entries(file, body_start..next, targets)?;
    }
    Ok(())
}

fn scan_fatbin_entries(
    file: &File,
    body: Range<u64>,
    targets: &mut BTreeSet<GpuTarget>,
) -> Result<(), Problem> {
    let mut at = body.start;
    while at < body.end {
        let header: [u8; 48] = read_start(file, at..body.end)?;
        targets.extend(fatbin_target(&header));
        let header_bytes = number(&header[4..8]);
        let code_bytes = number(&header[8..16]);
        if header_bytes < header.len() as u64 {
            return Err(DAMAGED);
        }
        at = (at + header_bytes).saturating_add(code_bytes);
    }
    Ok(())
}

fn fatbin_target(header: &[u8; 48]) -> Option<GpuTarget> {
    let kind = number(&header[..2]);
    let capability = number(&header[28..32]) as u32;
    let flags = number(&header[40..44]);
    let is_for_one_chip = flags & (1 << 20) != 0;
    let is_for_family = flags & (1 << 21) != 0;
    match kind {
        FATBIN_PTX if is_for_one_chip => Some(GpuTarget::Ptx(capability, "a")),
        FATBIN_PTX if is_for_family => Some(GpuTarget::Ptx(capability, "f")),
        FATBIN_PTX => Some(GpuTarget::Ptx(capability, "")),
        FATBIN_MACHINE_CODE if is_for_one_chip => Some(GpuTarget::Sass(capability, "a")),
        // All machine code runs on its family, so cuobjdump shows no `f` for it either.
        FATBIN_MACHINE_CODE => Some(GpuTarget::Sass(capability, "")),
        _ => None,
    }
}

/// Adds the targets of the offload bundles that lie one after another in `section`.
pub(super) fn scan_hip(
    file: &File,
    section: Range<u64>,
    targets: &mut BTreeSet<GpuTarget>,
) -> Result<(), Problem> {
    let mut next = section.start;
    while let Some(start) = skip_padding(file, next..section.end)? {
        next = scan_bundle(file, start..section.end, targets)?;
    }
    Ok(())
}

/// Gives the end of the bundle at the start of `rest`. No field states it: it is where the last code ends.
fn scan_bundle(
    file: &File,
    rest: Range<u64>,
    targets: &mut BTreeSet<GpuTarget>,
) -> Result<u64, Problem> {
    let header: [u8; 32] = read_start(file, rest.clone())?;
    if header.starts_with(COMPRESSED_BUNDLE_MAGIC) {
        return Err(COMPRESSED);
    }
    if !header.starts_with(BUNDLE_MAGIC) {
        return Err(DAMAGED);
    }
    let entry_count = number(&header[24..]);
    let mut at = rest.start + header.len() as u64;
    let mut end = at;
    for _ in 0..entry_count {
        let entry: [u8; 24] = read_start(file, at..rest.end)?;
        let code_offset = number(&entry[..8]);
        let code_bytes = number(&entry[8..16]);
        let id_bytes = number(&entry[16..]);
        if !(1..=MAX_BUNDLE_ID_BYTES).contains(&id_bytes) {
            return Err(DAMAGED);
        }
        at += entry.len() as u64;
        let mut id = vec![0; id_bytes as usize];
        file.read_exact_at(&mut id, at).map_err(|_| DAMAGED)?;
        at += id_bytes;
        targets.extend(amd_target(&String::from_utf8_lossy(&id)));

        let code_end = rest
            .start
            .saturating_add(code_offset)
            .saturating_add(code_bytes);
        end = end.max(at).max(code_end);
    }
    Ok(end)
}

/// The processor in an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
fn amd_target(id: &str) -> Option<GpuTarget> {
    let processor = id[id.find("gfx")?..].split(':').next()?;
    Some(GpuTarget::Amd(processor.to_owned()))
}

/// The first `N` bytes of `range`.
fn read_start<const N: usize>(file: &File, range: Range<u64>) -> Result<[u8; N], Problem> {
    if range.end.saturating_sub(range.start) < N as u64 {
        return Err(DAMAGED);
    }
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, range.start)
        .map_err(|_| DAMAGED)?;
    Ok(bytes)
}

/// Reads a field of up to eight bytes.
fn number(little_endian: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..little_endian.len()].copy_from_slice(little_endian);
    u64::from_le_bytes(bytes)
}

/// The first position in `range` that is not padding.
fn skip_padding(file: &File, range: Range<u64>) -> Result<Option<u64>, Problem> {
    let mut buffer = [0; 512];
    let mut at = range.start;
    while at < range.end {
        let length = (range.end - at).min(buffer.len() as u64);
        let block = &mut buffer[..length as usize];
        file.read_exact_at(block, at).map_err(|_| DAMAGED)?;
        if let Some(offset) = block.iter().position(|byte| *byte != 0) {
            return Ok(Some(at + offset as u64));
        }
        at += length;
    }
    Ok(None)
}
