//! Digests of everything in an ELF file that an edit must leave alone.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::read::{ReadCache, StringTable};
use object::{Endianness, FileKind, SectionIndex, elf};
use rattler_digest::digest::Digest;
use rattler_digest::{Sha256, Sha256Hash};

use crate::bytes::{is_zero, reader};
use crate::image::{Data, Image, holds_address};
use crate::tolerance::{Tolerance, without};

const BUFFER_BYTES: usize = 1 << 20;
/// Up to this many zeros after the image are a tool's padding, and no payload.
const MAX_PADDING_BYTES: u64 = 64 << 10;

/// A part of a binary, in the order in which differences are named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    GpuCode,
    CodeOrData,
    DynamicSection,
    Symbols,
    Relocations,
    Headers,
    AppendedData,
    Padding,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::GpuCode => "GPU code",
            Self::CodeOrData => "code or data",
            Self::DynamicSection => "dynamic section",
            Self::Symbols => "symbols",
            Self::Relocations => "relocations",
            Self::Headers => "headers",
            Self::AppendedData => "appended data",
            Self::Padding => "padding",
        }
    }

    /// A file that cannot be parsed differs, which is no failure to compare it.
    pub fn or_damaged(outcome: io::Result<Option<Self>>) -> io::Result<Option<Self>> {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        match outcome {
            Err(error) if [InvalidData, UnexpectedEof].contains(&error.kind()) => {
                Ok(Some(Self::Headers))
            }
            outcome => outcome,
        }
    }
}

pub struct Fingerprint {
    digests: BTreeMap<Part, Sha256Hash>,
    /// The offset after the last byte that a header accounts for.
    pub image_end: u64,
    /// Whether more than padding follows.
    pub has_appended_data: bool,
}

impl Fingerprint {
    /// A file that is no sound ELF is `InvalidData`.
    pub fn of(path: &Path, tolerance: &Tolerance) -> io::Result<Self> {
        let file = fs_err::File::open(path)?;
        let file = file.file();
        let data = ReadCache::new(file);
        if FileKind::parse(&data).map_err(invalid)? == FileKind::Elf32 {
            Reader::<elf::FileHeader32<Endianness>>::new(&data, file, tolerance)?.read()
        } else {
            Reader::<elf::FileHeader64<Endianness>>::new(&data, file, tolerance)?.read()
        }
    }

    /// The first part in which the two differ.
    pub fn difference(&self, other: &Self) -> Option<Part> {
        let parts = self.digests.keys().chain(other.digests.keys()).copied();
        parts
            .filter(|part| self.digests.get(part) != other.digests.get(part))
            .min()
    }
}

fn invalid(error: object::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Feeds values to SHA-256. Digests are compared within one process, so their layout need not be stable.
#[derive(Default)]
struct Sha256Hasher {
    state: Sha256,
}

impl Sha256Hasher {
    fn write_all(&mut self, mut bytes: impl BufRead) -> io::Result<()> {
        while let chunk @ [_, ..] = bytes.fill_buf()? {
            let length = chunk.len();
            self.state.update(chunk);
            bytes.consume(length);
        }
        Ok(())
    }
}

impl Hasher for Sha256Hasher {
    fn write(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
    }

    fn finish(&self) -> u64 {
        let mut start = [0; 8];
        start.copy_from_slice(&self.state.clone().finalize()[..8]);
        u64::from_le_bytes(start)
    }
}

struct Reader<'a, Elf: FileHeader> {
    image: Image<'a, Elf>,
    file: &'a File,
    tolerance: &'a Tolerance,
    hashers: BTreeMap<Part, Sha256Hasher>,
}

impl<'a, Elf: FileHeader<Endian = Endianness>> Reader<'a, Elf> {
    fn new(data: Data<'a>, file: &'a File, tolerance: &'a Tolerance) -> io::Result<Self> {
        Ok(Self {
            image: Image::parse(data).map_err(invalid)?,
            file,
            tolerance,
            hashers: BTreeMap::new(),
        })
    }

    fn read(mut self) -> io::Result<Fingerprint> {
        let file_size = self.file.metadata()?.len();
        let image_end = self.image.end().min(file_size);
        self.add_headers();
        // patchelf sorts the section headers by their new offsets.
        let mut sections: Vec<_> = self.image.sections.enumerate().collect();
        sections.sort_by_key(|(_, section)| self.image.name(section));
        if sections.is_empty() {
            // Nothing tells its tables from its code, and nothing can rewrite it.
            self.add_bytes(Part::CodeOrData, 0..image_end)?;
        }
        for (index, section) in sections {
            self.add_section(index, section)?;
        }
        if !self.tolerance.search_path {
            self.add_loaded_ranges();
            self.add_padding(image_end)?;
        }
        let has_appended_data = !self.is_padding(image_end..file_size)?;
        if has_appended_data {
            self.add_bytes(Part::AppendedData, image_end..file_size)?;
        }
        let hashers = self.hashers.into_iter();
        Ok(Fingerprint {
            digests: hashers
                .map(|(part, hasher)| (part, hasher.state.finalize()))
                .collect(),
            image_end,
            has_appended_data,
        })
    }

    fn add(&mut self, part: Part, value: impl Hash) {
        value.hash(self.hashers.entry(part).or_default());
    }

    /// The cache would keep every section in memory, so they stream past it.
    fn add_bytes(&mut self, part: Part, range: Range<u64>) -> io::Result<()> {
        let size = range.end - range.start;
        self.add(part, size);
        let hasher = self.hashers.entry(part).or_default();
        let capacity = BUFFER_BYTES.min(size as usize);
        let mut bytes = BufReader::with_capacity(capacity, reader(self.file, &range)?);
        let mut at = range.start;
        for (&offset, old_value) in self.tolerance.pointers.range(range.clone()) {
            let mut value = old_value.to_le_bytes();
            if offset >= at && range.end - offset >= value.len() as u64 {
                hasher.write_all((&mut bytes).take(offset - at))?;
                hasher.write(&value);
                bytes.read_exact(&mut value)?;
                at = offset + value.len() as u64;
            }
        }
        hasher.write_all(bytes)
    }

    fn is_padding(&self, range: Range<u64>) -> io::Result<bool> {
        Ok(range.end - range.start <= MAX_PADDING_BYTES && is_zero(self.file, &range)?)
    }

    /// What lies between the sections. An edit leaves more or fewer zeros, and what lies beside a table moves with it.
    fn add_padding(&mut self, image_end: u64) -> io::Result<()> {
        let mut counts = [0_u64; 256];
        for gap in without(0..image_end, &self.image.headers_and_sections()) {
            if !is_zero(self.file, &gap)? {
                for byte in BufReader::new(reader(self.file, &gap)?).bytes() {
                    counts[usize::from(byte?)] += 1;
                }
            }
        }
        self.add(Part::Padding, &counts[1..]);
        Ok(())
    }

    /// Where the segments start and end, apart from where one was split around GPU code.
    fn add_loaded_ranges(&mut self) {
        let Image {
            endian, segments, ..
        } = self.image;
        for segment in segments
            .iter()
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
        {
            let start: u64 = segment.p_vaddr(endian).into();
            let sizes = [
                0,
                segment.p_filesz(endian).into(),
                segment.p_memsz(endian).into(),
            ];
            for bound in sizes.map(|size| start.saturating_add(size)) {
                let mut gpu_code = self.tolerance.gpu_code.iter();
                if !gpu_code.any(|code| (code.start..=code.end).contains(&bound)) {
                    self.add(
                        Part::Headers,
                        (
                            bound,
                            segment.p_flags(endian),
                            segment.p_align(endian).into(),
                        ),
                    );
                }
            }
        }
    }

    /// patchelf adds and splits LOAD and NOTE segments, so those are judged by the sections in them.
    fn add_headers(&mut self) {
        let Image { header, endian, .. } = self.image;
        let ident = header.e_ident();
        self.add(Part::Headers, (ident.os_abi, ident.abi_version));
        self.add(
            Part::Headers,
            (header.e_type(endian), header.e_machine(endian)),
        );
        self.add(
            Part::Headers,
            (header.e_flags(endian), header.e_entry(endian).into()),
        );

        let mut segments: Vec<_> = self.image.segments.iter().collect();
        segments.sort_by_key(|segment| segment.p_type(endian));
        for segment in segments {
            let kind = segment.p_type(endian);
            let flags = segment.p_flags(endian);
            let address: u64 = segment.p_vaddr(endian).into();
            let size: u64 = segment.p_memsz(endian).into();
            match kind {
                elf::PT_NULL | elf::PT_LOAD | elf::PT_NOTE | elf::PT_PHDR => {}
                elf::PT_DYNAMIC | elf::PT_INTERP | elf::PT_GNU_PROPERTY => {
                    self.add(Part::Headers, (kind, self.image.place(address)));
                }
                _ => self.add(Part::Headers, (kind, flags, address, size)),
            }
            // The kernel reads this one from the file, and not from memory.
            if let Ok(Some(interpreter)) = segment.interpreter(endian, self.image.data) {
                self.add(Part::Headers, interpreter);
            }
        }
    }

    fn add_section(&mut self, index: SectionIndex, section: &Elf::SectionHeader) -> io::Result<()> {
        let endian = self.image.endian;
        let kind = section.sh_type(endian);
        let part = match kind {
            elf::SHT_NULL => return Ok(()),
            elf::SHT_DYNAMIC => Part::DynamicSection,
            elf::SHT_REL | elf::SHT_RELA | elf::SHT_RELR => Part::Relocations,
            elf::SHT_NOTE => Part::Headers,
            elf::SHT_SYMTAB => Part::Symbols,
            _ if self.image.name(section) == b".interp" => Part::Headers,
            _ if self.image.is_movable(section) => Part::Symbols,
            _ => Part::CodeOrData,
        };
        self.add(part, (self.image.name(section), kind));
        self.add(part, self.image.mappings(section));
        let offset: u64 = section.sh_offset(endian).into();
        if self.image.is_loaded(section) && !self.image.is_movable(section) {
            let start: u64 = section.sh_addr(endian).into();
            let addresses = start..start.saturating_add(section.sh_size(endian).into());
            self.add(part, start);
            for piece in without(addresses, &self.tolerance.gpu_code) {
                self.add(part, &piece);
                if kind != elf::SHT_NOBITS {
                    let offset_of = |address: u64| offset.saturating_add(address - start);
                    self.add_bytes(part, offset_of(piece.start)..offset_of(piece.end))?;
                }
            }
            return Ok(());
        }
        match kind {
            elf::SHT_DYNAMIC => return self.add_dynamic_section(section).map_err(invalid),
            _ if !self.tolerance.search_path => {}
            elf::SHT_DYNSYM | elf::SHT_SYMTAB => return self.add_symbols(index).map_err(invalid),
            // It holds the search path. Its other strings count where they are used.
            elf::SHT_STRTAB if self.image.is_loaded(section) => return Ok(()),
            elf::SHT_GNU_VERNEED | elf::SHT_GNU_VERDEF => {
                self.add_version_names(section).map_err(invalid)?;
            }
            _ => {}
        }
        match section.file_range(endian) {
            Some((offset, size)) => self.add_bytes(part, offset..offset.saturating_add(size)),
            None => Ok(()),
        }
    }

    /// The strings that `section` refers to. Which table has them is part of the fingerprint.
    fn strings_of(&mut self, section: &Elf::SectionHeader) -> object::Result<StringTable<'a>> {
        let Image { data, endian, .. } = self.image;
        let table = self.image.sections.section(section.link(endian))?;
        self.add(Part::Symbols, self.image.name(table));
        Ok(StringTable::new(table.data(endian, data)?))
    }

    fn add_dynamic_section(&mut self, section: &Elf::SectionHeader) -> object::Result<()> {
        let Image { data, endian, .. } = self.image;
        let part = Part::DynamicSection;
        let strings = self.strings_of(section)?;
        for entry in section.data_as_array::<Elf::Dyn, _>(endian, data)? {
            let tag = entry.d_tag(endian);
            let value: u64 = entry.d_val(endian).into();
            match tag {
                _ if holds_address(entry, endian) => {
                    self.add(part, (tag, self.image.place(value)));
                }
                _ if !self.tolerance.search_path => self.add(part, (tag, value)),
                elf::DT_NULL => {
                    self.add(part, tag);
                    break;
                }
                elf::DT_RPATH | elf::DT_RUNPATH | elf::DT_STRSZ => {}
                _ if entry.is_string(endian)
                    || [elf::DT_AUDIT, elf::DT_DEPAUDIT].contains(&tag) =>
                {
                    self.add(part, (tag, strings.get(value as u32).ok()));
                }
                _ => self.add(part, (tag, value)),
            }
        }
        Ok(())
    }

    fn add_symbols(&mut self, index: SectionIndex) -> object::Result<()> {
        let Image {
            data,
            endian,
            sections,
            ..
        } = self.image;
        let table = sections.section(index)?;
        let strings = self.strings_of(table)?;
        for symbol in table.data_as_array::<Elf::Sym, _>(endian, data)? {
            let name = strings.get(symbol.st_name(endian)).ok();
            let size: u64 = symbol.st_size(endian).into();
            self.add(
                Part::Symbols,
                (name, symbol.st_info(), symbol.st_other(), size),
            );
            // Sections are renumbered, and a symbol in a table that moves may or may not follow it.
            let number = symbol.st_shndx(endian);
            let home = sections.section(SectionIndex(number.0.into())).ok();
            match home {
                Some(home) => self.add(Part::Symbols, self.image.name(home)),
                None => self.add(Part::Symbols, number),
            }
            if !home.is_some_and(|home| self.image.is_movable(home)) {
                self.add(Part::Symbols, symbol.st_value(endian).into());
            }
        }
        Ok(())
    }

    fn add_version_names(&mut self, section: &Elf::SectionHeader) -> object::Result<()> {
        let Image { data, endian, .. } = self.image;
        let strings = self.strings_of(section)?;
        let mut names = Vec::new();
        if let Some((mut libraries, _)) = section.gnu_verneed(endian, data)? {
            while let Some((library, mut versions)) = libraries.next()? {
                names.push(library.vn_file.get(endian));
                while let Some(version) = versions.next()? {
                    names.push(version.vna_name.get(endian));
                }
            }
        }
        if let Some((mut definitions, _)) = section.gnu_verdef(endian, data)? {
            while let Some((_, mut versions)) = definitions.next()? {
                while let Some(version) = versions.next()? {
                    names.push(version.vda_name.get(endian));
                }
            }
        }
        for name in names {
            self.add(Part::Symbols, strings.get(name).ok());
        }
        Ok(())
    }
}
