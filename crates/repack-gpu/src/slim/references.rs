//! What the loader's tables refer to: relocations and exported symbols.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::{LittleEndian as LE, elf};
use repack_elf::bytes::{number, reader};

use super::headers::{Headers, Section};

/// A relocation and a symbol have the same size.
const ROW_BYTES: usize = 24;
const WORD_BYTES: u64 = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Reference {
    /// Addresses. It is empty unless a size is known.
    pub target: Range<u64>,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Kind {
    /// The only one that can be rewritten.
    Pointer(Pointer),
    /// A symbol without a size, such as the linker's mark at the start of a section.
    Label,
    /// Whatever uses it may know how much follows.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Pointer {
    /// The address at which the loader stores it.
    pub slot: u64,
    /// The offsets at which the file has its value: a relocation's addend, the slot itself, or both.
    pub fields: Vec<u64>,
}

impl Reference {
    pub fn to(address: u64, kind: Kind) -> Self {
        Self {
            target: address..address,
            kind,
        }
    }
}

/// The relocation that adds the library's base address, on the machines that repack knows.
fn relative_relocation(machine: elf::Machine) -> Option<u64> {
    match machine {
        elf::EM_X86_64 => Some(elf::R_X86_64_RELATIVE.0.into()),
        elf::EM_AARCH64 => Some(elf::R_AARCH64_RELATIVE.0.into()),
        elf::EM_PPC64 => Some(elf::R_PPC64_RELATIVE.0.into()),
        _ => None,
    }
}

/// Why the tables would not show every pointer, if so.
pub(super) fn obstacle(headers: &Headers) -> Option<&'static str> {
    let is_unknown_table = |section: &Section| {
        section.is_loaded()
            && (section.name.starts_with(".rel") || section.name.starts_with(".crel"))
            && ![
                elf::SHT_RELA,
                elf::SHT_RELR,
                elf::SHT_PROGBITS,
                elf::SHT_NOBITS,
            ]
            .contains(&section.kind())
    };
    if headers.file.e_type.get(LE) != elf::ET_DYN {
        Some("the file is neither a shared library nor a position-independent program")
    } else if relative_relocation(headers.machine()).is_none()
        || headers.sections.iter().any(is_unknown_table)
    {
        Some("the file's relocations are of an unknown kind")
    } else {
        None
    }
}

pub(super) struct Tables<'a> {
    pub file: &'a File,
    pub headers: &'a Headers,
    /// The addresses that are of interest.
    pub is_wanted: &'a dyn Fn(u64) -> bool,
}

impl Tables<'_> {
    pub fn references(&self) -> io::Result<Vec<Reference>> {
        let mut found = Vec::new();
        let loaded = || {
            self.headers
                .sections
                .iter()
                .filter(|section| section.is_loaded())
        };
        let mut symbol_values = Vec::new();
        if let Some(table) = loaded().find(|section| section.kind() == elf::SHT_DYNSYM) {
            symbol_values = self.read_symbols(table, &mut found)?;
        }
        for table in loaded() {
            match table.kind() {
                elf::SHT_RELA => self.read_relocations(table, &symbol_values, &mut found)?,
                elf::SHT_RELR => self.read_packed_relocations(table, &mut found)?,
                _ => {}
            }
        }
        Ok(found)
    }

    /// Calls `visit` with each row of a table, and its offset.
    fn each_row<const N: usize>(
        &self,
        table: &Section,
        mut visit: impl FnMut(&[u8; N], u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let offsets = table.offsets();
        let mut rows = BufReader::new(reader(self.file, &offsets)?);
        let mut row = [0; N];
        for index in 0..(offsets.end - offsets.start) / N as u64 {
            rows.read_exact(&mut row)?;
            visit(&row, offsets.start + index * N as u64)?;
        }
        Ok(())
    }

    /// Gives the address of each symbol that has one in this file.
    fn read_symbols(
        &self,
        table: &Section,
        found: &mut Vec<Reference>,
    ) -> io::Result<Vec<Option<u64>>> {
        let mut values = Vec::new();
        self.each_row::<ROW_BYTES>(table, |symbol, _| {
            let is_thread_local = symbol[4] & 0xf == elf::STT_TLS.0;
            let home = number(&symbol[6..8]) as u16;
            let has_address =
                !is_thread_local && ![elf::SHN_UNDEF.0, elf::SHN_ABS.0].contains(&home);
            let value = number(&symbol[8..16]);
            if has_address && (self.is_wanted)(value) {
                let size = number(&symbol[16..]);
                found.push(Reference {
                    target: value..value.saturating_add(size),
                    kind: if size == 0 { Kind::Label } else { Kind::Other },
                });
            }
            values.push(has_address.then_some(value));
            Ok(())
        })?;
        Ok(values)
    }

    fn read_relocations(
        &self,
        table: &Section,
        symbol_values: &[Option<u64>],
        found: &mut Vec<Reference>,
    ) -> io::Result<()> {
        let relative = relative_relocation(self.headers.machine());
        self.each_row::<ROW_BYTES>(table, |relocation, offset| {
            let slot = number(&relocation[..8]);
            let addend = number(&relocation[16..]);
            self.add_slot(slot, found);
            if Some(number(&relocation[8..12])) == relative {
                if (self.is_wanted)(addend) {
                    // Some linkers store the value in the slot too.
                    let stored = self
                        .stored_at(slot)?
                        .filter(|stored| stored.value == addend);
                    let fields = [offset + 16]
                        .into_iter()
                        .chain(stored.map(|stored| stored.offset));
                    found.push(pointer_to(addend, slot, fields.collect()));
                }
            } else if let Some(Some(value)) =
                symbol_values.get(number(&relocation[12..16]) as usize)
                && (self.is_wanted)(value.wrapping_add(addend))
            {
                found.push(Reference::to(value.wrapping_add(addend), Kind::Label));
            }
            Ok(())
        })
    }

    /// `DT_RELR`: an even word is a slot's address, and an odd one a bitmap of the 63 slots that follow.
    fn read_packed_relocations(
        &self,
        table: &Section,
        found: &mut Vec<Reference>,
    ) -> io::Result<()> {
        let mut next = 0_u64;
        self.each_row::<8>(table, |word, _| {
            let word = number(word);
            let (bitmap, count) = if word & 1 == 0 {
                next = word;
                (1, 1)
            } else {
                (word >> 1, 63)
            };
            for bit in (0..count).filter(|bit| bitmap >> bit & 1 == 1) {
                let slot = next.wrapping_add(bit * WORD_BYTES);
                self.add_slot(slot, found);
                if let Some(stored) = self.stored_at(slot)?
                    && (self.is_wanted)(stored.value)
                {
                    found.push(pointer_to(stored.value, slot, vec![stored.offset]));
                }
            }
            next = next.wrapping_add(count * WORD_BYTES);
            Ok(())
        })
    }

    /// The loader writes to a slot, so a container with one inside must stay as it is.
    fn add_slot(&self, slot: u64, found: &mut Vec<Reference>) {
        let last_byte = slot.saturating_add(WORD_BYTES - 1);
        if (self.is_wanted)(last_byte) {
            found.push(Reference::to(last_byte, Kind::Other));
        }
    }

    fn stored_at(&self, slot: u64) -> io::Result<Option<Stored>> {
        let Some(offset) = self.headers.offset_of_pointer(slot) else {
            return Ok(None);
        };
        let mut word = [0; WORD_BYTES as usize];
        self.file.read_exact_at(&mut word, offset)?;
        Ok(Some(Stored {
            offset,
            value: number(&word),
        }))
    }
}

/// What the file has in a pointer's slot.
struct Stored {
    offset: u64,
    value: u64,
}

fn pointer_to(address: u64, slot: u64, fields: Vec<u64>) -> Reference {
    Reference::to(address, Kind::Pointer(Pointer { slot, fields }))
}
