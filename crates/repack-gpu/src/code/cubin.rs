//! A bare cubin in a zstd frame, which a library decompresses by itself and hands to the driver.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use repack_elf::bytes::{number, reader};
use zstd::zstd_safe;

use super::container::{Container, Entry, Layout};
use crate::target::GpuTarget;

const FRAME_MAGIC: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
/// One of the sixteen that RFC 8878 gives to frames which a decoder passes over.
const SKIPPABLE_MAGIC: [u8; 4] = 0x184D_2A5E_u32.to_le_bytes();
const SKIPPABLE_HEADER_BYTES: u64 = 8;
/// One segment, with the size of its contents in four bytes.
const FRAME_DESCRIPTOR: u8 = 0xA0;
const MAX_BLOCK_BYTES: u32 = 128 << 10;
const RAW_BLOCK: u32 = 0;
const REPEATING_BLOCK: u32 = 1;
/// A frame is read whole. The vendor's largest has under one megabyte.
const MAX_FRAME_BYTES: u64 = 8 << 20;

const ELF_HEADER_BYTES: usize = 64;
const EM_CUDA: u64 = 190;

/// What stays of a dropped cubin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CubinStub {
    elf_header: [u8; ELF_HEADER_BYTES],
    plain_bytes: u32,
}

/// The one at the start of `rest`. One that has been dropped has no entry.
pub(crate) fn read(file: &File, rest: &Range<u64>) -> Option<Container> {
    let mut input = reader(file, rest).ok()?.take(MAX_FRAME_BYTES);
    let mut bytes = vec![0; FRAME_MAGIC.len()];
    input.read_exact(&mut bytes).ok()?;
    if bytes != FRAME_MAGIC {
        return None;
    }
    input.read_to_end(&mut bytes).ok()?;
    let (frame, after) = bytes.split_at(zstd_safe::find_frame_compressed_size(&bytes).ok()?);
    let mut elf_header = [0; ELF_HEADER_BYTES];
    let mut decoder = zstd::Decoder::with_buffer(frame).ok()?;
    decoder.read_exact(&mut elf_header).ok()?;
    let outline = CubinStub {
        elf_header,
        plain_bytes: u32::try_from(zstd_safe::get_frame_content_size(frame).ok()??).ok()?,
    };
    let mut size = frame.len() as u64;
    let mut entries = vec![Entry::for_target(target(&elf_header)?, 0..size)];
    if after.starts_with(&SKIPPABLE_MAGIC) && after.len() as u64 >= SKIPPABLE_HEADER_BYTES {
        size += SKIPPABLE_HEADER_BYTES;
        entries.clear();
    }
    Some(Container {
        range: rest.start..rest.start + size,
        layout: Layout::CompressedCubin(outline),
        entries,
    })
}

/// Where the flags have the architecture depends on the ABI's version, as LLVM's `ELF.h` says. Code for one chip is
/// taken for that of its family, which keeps more.
fn target(elf_header: &[u8; ELF_HEADER_BYTES]) -> Option<GpuTarget> {
    if !elf_header.starts_with(b"\x7fELF\x02\x01") || number(&elf_header[18..20]) != EM_CUDA {
        return None;
    }
    let capability = match elf_header[8] {
        7 => elf_header[48],
        8 => elf_header[49],
        _ => return None,
    };
    Some(GpuTarget::Sass(capability.into(), ""))
}

impl CubinStub {
    /// What takes the place of a frame of `room` bytes, before the zeros that fill that up.
    ///
    /// The library knows both sizes, and may decompress the frame whatever the GPU. So it still gets as many bytes
    /// from as many, with the header by which the driver tells that they are for another GPU.
    pub fn stand_in(&self, room: u64) -> Vec<u8> {
        let mut frame = FRAME_MAGIC.to_vec();
        frame.push(FRAME_DESCRIPTOR);
        frame.extend(self.plain_bytes.to_le_bytes());
        let mut left = self.plain_bytes;
        let mut add_block = |kind: u32, size: u32, contents: &[u8]| {
            left = left.saturating_sub(size);
            frame.extend(&(size << 3 | kind << 1 | u32::from(left == 0)).to_le_bytes()[..3]);
            frame.extend(contents);
            left
        };
        let mut zeros = add_block(RAW_BLOCK, ELF_HEADER_BYTES as u32, &self.elf_header);
        while zeros > 0 {
            zeros = add_block(REPEATING_BLOCK, zeros.min(MAX_BLOCK_BYTES), &[0]);
        }
        let skipped = room.saturating_sub(frame.len() as u64 + SKIPPABLE_HEADER_BYTES);
        frame.extend(SKIPPABLE_MAGIC);
        frame.extend((skipped as u32).to_le_bytes());
        frame
    }
}
