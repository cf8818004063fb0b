//! What the host's code refers to by its distance, which no relocation shows.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use iced_x86::{Decoder, DecoderOptions, Instruction};
use object::elf;

use super::headers::Headers;

const CHUNK_BYTES: usize = 1 << 20;
/// How far past a chunk its last instruction, or those that complete its address, may reach.
const LOOK_AHEAD_BYTES: usize = 256;

/// Decodes the instructions that start in `code[..length]`, which lies at `address`. Gives the bytes that they take.
type Scan = fn(code: &[u8], length: usize, address: u64, visit: &mut dyn FnMut(u64)) -> usize;

/// The addresses that instructions name and that are wanted. `None` for a machine whose code cannot be read.
pub(super) fn targets(
    file: &File,
    headers: &Headers,
    is_wanted: &dyn Fn(u64) -> bool,
) -> io::Result<Option<Vec<u64>>> {
    let scan: Scan = match headers.machine() {
        elf::EM_X86_64 => scan_x86_64,
        elf::EM_AARCH64 => scan_aarch64,
        _ => return Ok(None),
    };
    let mut found = Vec::new();
    let mut visit = |target| {
        if is_wanted(target) {
            found.push(target);
        }
    };
    let mut buffer = vec![0; CHUNK_BYTES + LOOK_AHEAD_BYTES];
    for section in headers
        .sections
        .iter()
        .filter(|section| section.is_executable())
    {
        let offsets = section.offsets();
        let mut at = offsets.start;
        while at < offsets.end {
            let length = (offsets.end - at).min(buffer.len() as u64) as usize;
            file.read_exact_at(&mut buffer[..length], at)?;
            let address = section.addresses().start.wrapping_add(at - offsets.start);
            at += scan(
                &buffer[..length],
                length.min(CHUNK_BYTES),
                address,
                &mut visit,
            ) as u64;
        }
    }
    Ok(Some(found))
}

/// A search for byte patterns would find hundreds of references that are none.
fn scan_x86_64(code: &[u8], length: usize, address: u64, visit: &mut dyn FnMut(u64)) -> usize {
    let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let mut instruction = Instruction::default();
    while decoder.position() < length {
        decoder.decode_out(&mut instruction);
        if instruction.is_ip_rel_memory_operand() {
            visit(instruction.ip_rel_memory_address());
        }
    }
    decoder.position()
}

/// `adr` and a literal load name an address. `adrp` names a page, and the instructions after it a place in that.
fn scan_aarch64(code: &[u8], length: usize, address: u64, visit: &mut dyn FnMut(u64)) -> usize {
    let (words, _) = code.as_chunks::<4>();
    for (index, word) in words.iter().enumerate().take(length / 4) {
        let word = u32::from_le_bytes(*word);
        let here = address.wrapping_add(4 * index as u64);
        let in_words = i64::from((word << 8) as i32 >> 13);
        let distance = in_words << 2 | i64::from(word >> 29 & 3);
        if word & 0x9f00_0000 == 0x1000_0000 {
            visit(here.wrapping_add_signed(distance));
        } else if word & 0x3b00_0000 == 0x1800_0000 {
            visit(here.wrapping_add_signed(in_words << 2));
        } else if word & 0x9f00_0000 == 0x9000_0000 {
            let page = (here & !0xfff).wrapping_add_signed(distance << 12);
            let mut following = words[index + 1..].iter().take(LOOK_AHEAD_BYTES / 4);
            let offset =
                following.find_map(|next| offset_from(word & 31, u32::from_le_bytes(*next)));
            visit(page + offset.unwrap_or(0));
        }
    }
    length
}

/// What an `add`, a load or a store adds to `register`, if `word` is one that uses it.
fn offset_from(register: u32, word: u32) -> Option<u64> {
    let immediate = u64::from(word >> 10 & 0xfff);
    if word >> 5 & 31 != register {
        None
    } else if word & 0xffc0_0000 == 0x9100_0000 {
        Some(immediate)
    } else if word & 0x3b00_0000 == 0x3900_0000 {
        let is_128_bits = word & 0x0480_0000 == 0x0480_0000;
        Some((immediate << if is_128_bits { 4 } else { word >> 30 }) & 0xfff)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(scan: Scan, code: &[u8]) -> Vec<u64> {
        let mut found = Vec::new();
        let length = scan(code, code.len(), 0x1000, &mut |target| found.push(target));
        assert_eq!(length, code.len());
        found
    }

    #[test]
    fn x86_64_operands_are_found_and_constants_are_not() {
        let lea = [0x48, 0x8d, 0x05, 0x00, 0x01, 0, 0];
        let movabs_of_a_lea = [0x48, 0xb8, 0x48, 0x8d, 0x05, 1, 0, 0, 0, 0];
        let compare_with_7 = [0x80, 0x3d, 0x00, 0x02, 0, 0, 7];
        let cut_short = [0x48, 0x8d];
        let code = [&lea[..], &movabs_of_a_lea, &compare_with_7, &cut_short].concat();
        assert_eq!(found(scan_x86_64, &code), [0x1107, 0x1218]);
    }

    #[test]
    fn an_aarch64_page_is_completed_by_a_later_instruction() {
        let code: [u32; 7] = [
            0xd000_0000, // adrp x0, 0x3000
            0xf000_0001, // adrp x1, 0x4000
            0xf940_0822, // ldr x2, [x1, #0x10]
            0x9104_8000, // add x0, x0, #0x120
            0x10ff_ff83, // adr x3, 0x1000
            0x5800_0044, // ldr x4, 0x101c
            0xd65f_03c0, // ret
        ];
        let code = code.map(u32::to_le_bytes).concat();
        assert_eq!(found(scan_aarch64, &code), [0x3120, 0x4010, 0x1000, 0x101c]);
    }
}
