//! An ELF file's dynamic section, found as the loader finds it: through the program headers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionTable, Sym, SymbolTable};
use object::read::{ReadCache, StringTable};
use object::{Endianness, ReadRef, elf};

use super::binary::{Binary, SearchPathSlot, Segment};
use super::damaged::Damaged;

pub(super) type Data<'a> = &'a ReadCache<&'a File>;
pub(super) type Sections<'a, Elf> = SectionTable<'a, Elf, Data<'a>>;
type Symbols<'a, Elf> = SymbolTable<'a, Elf, Data<'a>>;

const MAX_STRING_TABLE_BYTES: u64 = 512 << 20;
/// The top bit of a version index only says that the symbol is hidden.
const VERSION_INDEX_MASK: u16 = 0x7fff;
pub(super) const SIDE_LIBRARY_TAGS: [elf::DynamicTag; 4] = [
    elf::DT_FILTER,
    elf::DT_AUXILIARY,
    elf::DT_AUDIT,
    elf::DT_DEPAUDIT,
];

struct Entry {
    tag: elf::DynamicTag,
    value: u64,
}

/// A symbol version that the file takes from another.
struct NeededVersion {
    index: u16,
    /// An offset into the string table.
    name: u64,
    is_weak: bool,
}

/// The dynamic string table.
struct Strings<'a> {
    file_offset: u64,
    bytes: &'a [u8],
}

impl<'a> Strings<'a> {
    fn bytes_at(&self, offset: u64) -> Option<&'a [u8]> {
        let table: StringTable = StringTable::new(self.bytes);
        table.get(u32::try_from(offset).ok()?).ok()
    }

    fn text_at(&self, offset: u64) -> Result<Cow<'a, str>, Damaged> {
        self.bytes_at(offset)
            .map(String::from_utf8_lossy)
            .ok_or_else(|| Damaged("a name lies outside its string table".into()))
    }
}

pub(super) struct Dynamic<'a, Elf: FileHeader> {
    data: Data<'a>,
    endian: Endianness,
    sections: Sections<'a, Elf>,
    entries: Vec<Entry>,
    file_offset: u64,
}

impl<'a, Elf: FileHeader<Endian = Endianness>> Dynamic<'a, Elf> {
    pub fn read(
        data: Data<'a>,
        endian: Endianness,
        segment: &Elf::ProgramHeader,
        sections: &Sections<'a, Elf>,
    ) -> Result<Self, Damaged> {
        let raw_entries = segment.dynamic(endian, data)?.unwrap_or_default();
        let entries = raw_entries
            .iter()
            .map(|entry| Entry {
                tag: entry.d_tag(endian),
                value: entry.d_val(endian).into(),
            })
            .take_while(|entry| entry.tag != elf::DT_NULL)
            .collect();
        Ok(Self {
            data,
            endian,
            sections: *sections,
            entries,
            file_offset: segment.p_offset(endian).into(),
        })
    }

    pub fn is_pie(&self) -> bool {
        self.value(elf::DT_FLAGS_1)
            .is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    /// Adds what the section says to `binary`, whose segments must be known.
    pub fn describe(&self, binary: &mut Binary) -> Result<(), Damaged> {
        let Some(strings) = self.strings(&binary.segments)? else {
            return Ok(());
        };
        binary.soname = self.text(&strings, elf::DT_SONAME)?;
        binary.rpath = self.text(&strings, elf::DT_RPATH)?;
        binary.runpath = self.text(&strings, elf::DT_RUNPATH)?;
        for offset in self.values(elf::DT_NEEDED) {
            binary.needed.push(strings.text_at(offset)?.into_owned());
        }
        for tag in SIDE_LIBRARY_TAGS {
            for offset in self.values(tag) {
                let name = strings.text_at(offset)?;
                binary.side_libraries.push(name.into_owned());
            }
        }

        let versions = self.needed_versions()?;
        let symbols = self
            .sections
            .symbols(self.endian, self.data, elf::SHT_DYNSYM)?;
        self.describe_imports(&strings, &versions, &symbols, binary)?;
        if symbols.is_empty() {
            binary.lacks_sections = self.value(elf::DT_VERNEED).is_some();
        } else {
            binary.search_path_slot = self.search_path_slot(&strings, &versions, &symbols);
        }
        Ok(())
    }

    fn values(&self, tag: elf::DynamicTag) -> impl Iterator<Item = u64> {
        self.entries
            .iter()
            .filter(move |entry| entry.tag == tag)
            .map(|entry| entry.value)
    }

    fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    fn text(&self, strings: &Strings, tag: elf::DynamicTag) -> Result<Option<String>, Damaged> {
        match self.value(tag) {
            Some(offset) => Ok(Some(strings.text_at(offset)?.into_owned())),
            None => Ok(None),
        }
    }

    fn strings(&self, segments: &[Segment]) -> Result<Option<Strings<'a>>, Damaged> {
        let Some(address) = self.value(elf::DT_STRTAB) else {
            return Ok(None);
        };
        let Some(size) = self.value(elf::DT_STRSZ) else {
            return Ok(None);
        };
        let outside = || Damaged("its string table lies outside its segments".into());
        let file_offset = file_offset_of(address, segments).ok_or_else(outside)?;
        let bytes = self
            .data
            .read_bytes_at(file_offset, size.min(MAX_STRING_TABLE_BYTES))
            .map_err(|()| outside())?;
        Ok(Some(Strings { file_offset, bytes }))
    }

    fn needed_versions(&self) -> Result<Vec<NeededVersion>, Damaged> {
        let endian = self.endian;
        let mut needed = Vec::new();
        let Some((mut libraries, _)) = self.sections.gnu_verneed(endian, self.data)? else {
            return Ok(needed);
        };
        while let Some((_, mut versions)) = libraries.next()? {
            while let Some(version) = versions.next()? {
                needed.push(NeededVersion {
                    index: version.vna_other.get(endian).0 & VERSION_INDEX_MASK,
                    name: version.vna_name.get(endian).into(),
                    is_weak: version.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 != 0,
                });
            }
        }
        Ok(needed)
    }

    /// Records the symbol versions that the file requires, and what its undefined symbols give away.
    fn describe_imports(
        &self,
        strings: &Strings,
        versions: &[NeededVersion],
        symbols: &Symbols<'a, Elf>,
        binary: &mut Binary,
    ) -> Result<(), Damaged> {
        let endian = self.endian;
        let mut required = HashMap::new();
        for version in versions.iter().filter(|version| !version.is_weak) {
            let name = strings.text_at(version.name)?;
            // Some versions, such as GLIBC_ABI_DT_RELR, have no symbol.
            binary.versions.insert(name.to_string(), "a feature".into());
            required.insert(version.index, name);
        }
        let version_indexes = match self.sections.gnu_versym(endian, self.data)? {
            Some((indexes, _)) => indexes,
            None => &[],
        };
        for (position, symbol) in symbols.iter().enumerate() {
            if !symbol.is_undefined(endian) {
                continue;
            }
            let name = strings.text_at(symbol.st_name(endian).into())?;
            binary.is_python_extension |=
                is_python_symbol(&name) && symbol.st_bind() != elf::STB_WEAK;
            binary.opens_libraries |= name == "dlopen" || name == "dlmopen";
            let index = version_indexes
                .get(position)
                .map(|index| index.0.get(endian).0 & VERSION_INDEX_MASK);
            if let Some(version) = index.and_then(|index| required.get(&index)) {
                binary
                    .versions
                    .insert(version.to_string(), name.into_owned());
            }
        }
        Ok(())
    }

    /// `None` unless the file has exactly one search path, whose bytes belong to it alone.
    fn search_path_slot(
        &self,
        strings: &Strings,
        versions: &[NeededVersion],
        symbols: &Symbols<'a, Elf>,
    ) -> Option<SearchPathSlot> {
        let mut paths = self
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| [elf::DT_RPATH, elf::DT_RUNPATH].contains(&entry.tag));
        let (position, entry) = paths.next()?;
        if paths.next().is_some() {
            return None;
        }
        let capacity = strings.bytes_at(entry.value)?.len();

        // A linker lets one string be the tail of another, so the path may share its bytes.
        let is_tail = strings.bytes[..entry.value as usize].last() != Some(&0);
        let own_bytes = entry.value..entry.value + capacity as u64;
        let mut other_strings = self
            .values(elf::DT_NEEDED)
            .chain(self.values(elf::DT_SONAME))
            .chain(versions.iter().map(|version| version.name))
            .chain(
                symbols
                    .iter()
                    .map(|symbol| symbol.st_name(self.endian).into()),
            );
        if is_tail || other_strings.any(|other| own_bytes.contains(&other)) {
            return None;
        }

        // The tag is the first half of an entry.
        let entry_bytes = size_of::<Elf::Dyn>() as u64;
        let low_byte = match self.endian {
            Endianness::Little => 0,
            Endianness::Big => entry_bytes / 2 - 1,
        };
        Some(SearchPathSlot {
            text_offset: strings.file_offset + entry.value,
            capacity,
            tag_offset: self.file_offset + position as u64 * entry_bytes + low_byte,
        })
    }
}

fn file_offset_of(address: u64, segments: &[Segment]) -> Option<u64> {
    for segment in segments {
        if let Some(distance) = address.checked_sub(segment.address)
            && distance < segment.file_size
        {
            return segment.offset.checked_add(distance);
        }
    }
    None
}

/// As in `PyList_New` and `Py_IncRef`.
fn is_python_symbol(name: &str) -> bool {
    name.strip_prefix("Py")
        .is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase() || next == '_'))
}
