//! ELF files. The dynamic section is found as the loader finds it, through the program headers.

use std::collections::HashMap;
use std::fs::File;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::read::{ReadCache, StringTable};
use object::{Endianness, ReadRef, elf};

use super::{Binary, Damaged, SearchPathSlot, Segment, gpu};

type Data<'a> = &'a ReadCache<&'a File>;

const MAX_STRING_TABLE_BYTES: u64 = 512 << 20;

pub(super) fn read<'a, Elf: FileHeader<Endian = Endianness>>(
    data: Data<'a>,
    file: &File,
) -> Result<Option<Binary>, Damaged> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let machine = match (header.e_machine(endian), endian) {
        (elf::EM_X86_64, _) => "x86_64".into(),
        (elf::EM_AARCH64, _) => "aarch64".into(),
        (elf::EM_PPC64, Endianness::Little) => "ppc64le".into(),
        (elf::EM_PPC64, _) => "ppc64".into(),
        (elf::EM_386, _) => "x86".into(),
        (elf::EM_S390, _) => "s390x".into(),
        (elf::EM_CUDA | elf::EM_AMDGPU, _) => return Ok(None),
        (other, _) => format!("machine {}", other.0),
    };
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(endian)) {
        return Ok(None);
    }
    let headers = header.program_headers(endian, data)?;
    let of_type = |kind| {
        headers
            .iter()
            .filter(move |segment| segment.p_type(endian) == kind)
    };
    let segment = |segment: &Elf::ProgramHeader| Segment {
        offset: segment.p_offset(endian).into(),
        address: segment.p_vaddr(endian).into(),
        file_size: segment.p_filesz(endian).into(),
        align: segment.p_align(endian).into(),
    };
    let mut binary = Binary {
        machine,
        segments: of_type(elf::PT_LOAD).map(segment).collect(),
        ..Binary::default()
    };
    let sections = header.sections(endian, data)?;
    for (name, scan) in [
        (".nv_fatbin", gpu::cuda as gpu::Scan),
        (".hip_fatbin", gpu::hip),
    ] {
        if let Some((offset, size)) = sections
            .section_by_name(endian, name.as_bytes())
            .and_then(|(_, section)| section.file_range(endian))
        {
            binary.gpu_problem = scan(
                file,
                offset..offset.saturating_add(size),
                &mut binary.gpu_targets,
            )
            .err()
            .or(binary.gpu_problem);
        }
    }
    // Files of debugging symbols keep the program headers, but not what they point to.
    let is_debug_file = sections
        .section_by_name(endian, b".text")
        .is_some_and(|(_, text)| text.sh_type(endian) == elf::SHT_NOBITS);
    if is_debug_file {
        return Ok(None);
    }
    if let Some(dynamic) = of_type(elf::PT_DYNAMIC).next() {
        let entries = dynamic.dynamic(endian, data)?.unwrap_or_default();
        let entries: Vec<_> = entries
            .iter()
            .map(|entry| (entry.d_tag(endian), entry.d_val(endian).into()))
            .take_while(|(tag, _)| *tag != elf::DT_NULL)
            .collect();
        let table = Dynamic {
            entries,
            offset: dynamic.p_offset(endian).into(),
            entry_bytes: size_of::<Elf::Dyn>() as u64,
        };
        table.describe::<Elf>(data, endian, &sections, &mut binary)?;
        let is_pie = table
            .value(elf::DT_FLAGS_1)
            .is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0);
        let is_program =
            is_pie || (of_type(elf::PT_INTERP).next().is_some() && binary.soname.is_none());
        binary.is_library = header.e_type(endian) == elf::ET_DYN && !is_program;
    }
    Ok(Some(binary))
}

struct Dynamic {
    entries: Vec<(elf::DynamicTag, u64)>,
    offset: u64,
    entry_bytes: u64,
}

impl Dynamic {
    fn value(&self, wanted: elf::DynamicTag) -> Option<u64> {
        self.entries
            .iter()
            .find(|(tag, _)| *tag == wanted)
            .map(|(_, value)| *value)
    }

    fn describe<'a, Elf: FileHeader<Endian = Endianness>>(
        &self,
        data: Data<'a>,
        endian: Endianness,
        sections: &SectionTable<'a, Elf, Data<'a>>,
        binary: &mut Binary,
    ) -> Result<(), Damaged> {
        let (Some(address), Some(size)) = (self.value(elf::DT_STRTAB), self.value(elf::DT_STRSZ))
        else {
            return Ok(());
        };
        let outside = || Damaged("its string table lies outside its segments".into());
        let holds = |segment: &&Segment| {
            address
                .checked_sub(segment.address)
                .is_some_and(|into| into < segment.file_size)
        };
        let start = binary
            .segments
            .iter()
            .find(holds)
            .and_then(|segment| segment.offset.checked_add(address - segment.address))
            .ok_or_else(outside)?;
        let bytes = data
            .read_bytes_at(start, size.min(MAX_STRING_TABLE_BYTES))
            .map_err(|()| outside())?;
        let strings: StringTable = StringTable::new(bytes);
        let text = |offset: u64| {
            let found = u32::try_from(offset)
                .ok()
                .and_then(|offset| strings.get(offset).ok());
            found
                .map(String::from_utf8_lossy)
                .ok_or_else(|| Damaged("a name lies outside its string table".into()))
        };
        let owned = |tag| {
            self.value(tag)
                .map(|offset| text(offset).map(String::from))
                .transpose()
        };
        (binary.soname, binary.rpath, binary.runpath) = (
            owned(elf::DT_SONAME)?,
            owned(elf::DT_RPATH)?,
            owned(elf::DT_RUNPATH)?,
        );
        let names = |tag| {
            self.entries
                .iter()
                .filter(move |entry| entry.0 == tag)
                .map(|(_, offset)| *offset)
        };
        binary.needed = names(elf::DT_NEEDED)
            .map(|offset| text(offset).map(String::from))
            .collect::<Result<_, _>>()?;

        let mut other_strings: Vec<u64> =
            names(elf::DT_NEEDED).chain(names(elf::DT_SONAME)).collect();
        let mut required = HashMap::new();
        if let Some((mut files, _)) = sections.gnu_verneed(endian, data)? {
            while let Some((_, mut versions)) = files.next()? {
                while let Some(version) = versions.next()? {
                    let name = u64::from(version.vna_name.get(endian));
                    other_strings.push(name);
                    if version.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 == 0 {
                        required.insert(version.vna_other.get(endian).0 & 0x7fff, text(name)?);
                        binary
                            .versions
                            .insert(text(name)?.into(), "a feature".into());
                    }
                }
            }
        }
        let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
        binary.lacks_sections = symbols.is_empty() && self.value(elf::DT_VERNEED).is_some();
        let indexes = sections
            .gnu_versym(endian, data)?
            .map(|(indexes, _)| indexes)
            .unwrap_or_default();
        for (at, symbol) in symbols.iter().enumerate() {
            other_strings.push(symbol.st_name(endian).into());
            if symbol.is_undefined(endian) {
                let name = text(symbol.st_name(endian).into())?;
                let is_pythons = name.strip_prefix("Py").is_some_and(|rest| {
                    rest.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
                });
                binary.is_python_extension |= is_pythons && symbol.st_bind() != elf::STB_WEAK;
                binary.opens_libraries |= name == "dlopen" || name == "dlmopen";
                if let Some(version) = indexes
                    .get(at)
                    .and_then(|index| required.get(&(index.0.get(endian).0 & 0x7fff)))
                {
                    binary.versions.insert(version.to_string(), name.into());
                }
            }
        }

        // A linker lets one string be the tail of another, so the path may share its bytes.
        let mut paths = self
            .entries
            .iter()
            .zip(0..)
            .filter(|((tag, _), _)| [elf::DT_RPATH, elf::DT_RUNPATH].contains(tag));
        if let (Some(((_, offset), index)), None) = (paths.next(), paths.next()) {
            let capacity = strings.get(*offset as u32).map_or(0, <[u8]>::len);
            let is_shared = bytes[..*offset as usize].last() != Some(&0)
                || other_strings
                    .iter()
                    .any(|other| (*offset..*offset + capacity as u64).contains(other));
            let low_byte = if endian == Endianness::Little {
                0
            } else {
                self.entry_bytes / 2 - 1
            };
            let slot = SearchPathSlot {
                text_offset: start + offset,
                capacity,
                tag_offset: self.offset + index * self.entry_bytes + low_byte,
            };
            binary.search_path_slot = (!is_shared && !symbols.is_empty()).then_some(slot);
        }
        Ok(())
    }
}
