//! ELF files: the header, the segments and the GPU code.

use std::fs::File;
use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use repack_gpu::{Containers, Vendor};

use super::binary::{Binary, Segment, Stack};
use super::damaged::Damaged;
use super::dynamic::{Data, Dynamic, Sections};

pub(super) fn read<'a, Elf: FileHeader<Endian = Endianness>>(
    data: Data<'a>,
    file: &File,
) -> Result<Option<Binary>, Damaged> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let Some(machine) = host_machine(header, endian) else {
        return Ok(None);
    };
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(endian)) {
        return Ok(None);
    }
    let headers = header.program_headers(endian, data)?;
    let sections = header.sections(endian, data)?;
    if is_debug_file(&sections, endian) {
        return Ok(None);
    }

    let mut binary = Binary {
        machine,
        segments: loadable_segments::<Elf>(headers, endian),
        stack: stack::<Elf>(headers, endian),
        interpreter: interpreter::<Elf>(headers, endian, data),
        ..Binary::default()
    };
    if header.e_machine(endian) == elf::EM_X86_64 {
        binary.cpu_level = cpu_level::<Elf>(headers, endian, data);
    }
    for (name, vendor) in [(".nv_fatbin", Vendor::Nvidia), (".hip_fatbin", Vendor::Amd)] {
        if let Some(section) = section_range(&sections, endian, name) {
            binary.add_gpu_code(&Containers::read(file, section, vendor));
        }
    }

    let find_header = |kind| headers.iter().find(|header| header.p_type(endian) == kind);
    if let Some(segment) = find_header(elf::PT_DYNAMIC) {
        let dynamic = Dynamic::<Elf>::read(data, endian, segment, &sections)?;
        dynamic.describe(&mut binary)?;
        // Some libraries, such as libc, can be run too, and their SONAME tells them from programs.
        let has_interpreter = find_header(elf::PT_INTERP).is_some();
        let is_program = dynamic.is_pie() || (has_interpreter && binary.soname.is_none());
        binary.is_library = header.e_type(endian) == elf::ET_DYN && !is_program;
    }
    Ok(Some(binary))
}

/// `None` for code that runs on a GPU.
fn host_machine(
    header: &impl FileHeader<Endian = Endianness>,
    endian: Endianness,
) -> Option<String> {
    let name = match header.e_machine(endian) {
        elf::EM_X86_64 => "x86_64",
        elf::EM_AARCH64 => "aarch64",
        elf::EM_PPC64 if endian == Endianness::Little => "ppc64le",
        elf::EM_PPC64 => "ppc64",
        elf::EM_PPC => "ppc",
        elf::EM_386 => "x86",
        elf::EM_ARM => "arm",
        elf::EM_LOONGARCH if header.is_class_64() => "loongarch64",
        elf::EM_S390 => "s390x",
        elf::EM_RISCV if header.is_class_64() => "riscv64",
        elf::EM_RISCV => "riscv32",
        elf::EM_CUDA | elf::EM_AMDGPU => return None,
        other => return Some(format!("machine {}", other.0)),
    };
    Some(name.to_owned())
}

/// Files of debugging symbols keep the program headers, but not what they point to.
fn is_debug_file<Elf: FileHeader<Endian = Endianness>>(
    sections: &Sections<Elf>,
    endian: Endianness,
) -> bool {
    sections
        .section_by_name(endian, b".text")
        .is_some_and(|(_, text)| text.sh_type(endian) == elf::SHT_NOBITS)
}

fn loadable_segments<Elf: FileHeader<Endian = Endianness>>(
    headers: &[Elf::ProgramHeader],
    endian: Endianness,
) -> Vec<Segment> {
    headers
        .iter()
        .filter(|header| header.p_type(endian) == elf::PT_LOAD)
        .map(|header| Segment {
            offset: header.p_offset(endian).into(),
            address: header.p_vaddr(endian).into(),
            file_size: header.p_filesz(endian).into(),
            align: header.p_align(endian).into(),
        })
        .collect()
}

fn stack<Elf: FileHeader<Endian = Endianness>>(
    headers: &[Elf::ProgramHeader],
    endian: Endianness,
) -> Stack {
    let mut headers = headers.iter();
    match headers.rfind(|header| header.p_type(endian) == elf::PT_GNU_STACK) {
        Some(header) if header.p_flags(endian).0 & elf::PF_X.0 != 0 => Stack::Executable,
        Some(_) => Stack::NotExecutable,
        None => Stack::Unstated,
    }
}

fn interpreter<Elf: FileHeader<Endian = Endianness>>(
    headers: &[Elf::ProgramHeader],
    endian: Endianness,
    data: Data,
) -> Option<String> {
    let mut headers = headers.iter();
    let path = headers.find_map(|header| header.interpreter(endian, data).ok()?)?;
    Some(String::from_utf8_lossy(path).into_owned())
}

/// The level that glibc holds the CPU to. Like glibc, this passes over notes that cannot be read.
fn cpu_level<Elf: FileHeader<Endian = Endianness>>(
    headers: &[Elf::ProgramHeader],
    endian: Endianness,
    data: Data,
) -> Option<u32> {
    let mut levels = 0;
    for header in headers {
        let Ok(Some(mut notes)) = header.notes(endian, data) else {
            continue;
        };
        while let Ok(Some(note)) = notes.next() {
            let Some(mut properties) = note.gnu_properties(endian) else {
                continue;
            };
            while let Ok(Some(property)) = properties.next() {
                if property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED {
                    levels |= property.data_u32(endian).unwrap_or(0);
                }
            }
        }
    }
    // Each level has a bit, and the lowest is the baseline's.
    let level = levels.checked_ilog2()? + 1;
    (level > 1).then_some(level)
}

fn section_range<Elf: FileHeader<Endian = Endianness>>(
    sections: &Sections<Elf>,
    endian: Endianness,
    name: &str,
) -> Option<Range<u64>> {
    let (_, section) = sections.section_by_name(endian, name.as_bytes())?;
    let (offset, size) = section.file_range(endian)?;
    Some(offset..offset.saturating_add(size))
}

#[cfg(test)]
mod tests {
    use rattler_conda_types::{Arch, Subdir};

    use super::*;

    #[test]
    fn a_binary_is_for_the_architectures_of_its_machine() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("liba.so");
        for (machine, platform) in [
            (elf::EM_X86_64, "linux-64"),
            (elf::EM_AARCH64, "linux-aarch64"),
            (elf::EM_PPC64, "linux-ppc64le"),
            (elf::EM_PPC, "linux-ppc"),
            (elf::EM_RISCV, "linux-riscv64"),
            (elf::EM_ARM, "linux-armv6l"),
            (elf::EM_ARM, "linux-armv7l"),
            (elf::EM_LOONGARCH, "linux-loongarch64"),
        ] {
            // The header of a 64-bit, little-endian file with no tables.
            let mut header = [0_u8; 64];
            header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
            header[16..18].copy_from_slice(&elf::ET_DYN.0.to_le_bytes());
            header[18..20].copy_from_slice(&machine.0.to_le_bytes());
            fs_err::write(&path, header).unwrap();

            let binary = Binary::read(&path).unwrap().unwrap();
            let arch = platform.parse::<Subdir>().unwrap().arch().unwrap();
            assert!(binary.is_for(arch), "{platform}");
            assert_eq!(binary.is_for(Arch::Aarch64), arch == Arch::Aarch64);
        }
    }
}
