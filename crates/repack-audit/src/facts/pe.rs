//! Windows DLLs and programs.

use std::fs::File;

use object::read::ReadCache;
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{FileKind, LittleEndian, ReadRef, pe};

use super::{Binary, Damaged, Format, gpu};

const DESCRIPTOR_BYTES: u32 = 20;
const MAX_IMPORTS: u32 = 4096;

pub(super) fn read<'a>(data: &'a ReadCache<&'a File>, file: &File) -> Result<Binary, Damaged> {
    match FileKind::parse(data)? {
        FileKind::Pe32 => facts(&PeFile::<pe::ImageNtHeaders32, _>::parse(data)?, file),
        _ => facts(&PeFile::<pe::ImageNtHeaders64, _>::parse(data)?, file),
    }
}

fn facts<'a, Pe: ImageNtHeaders>(
    image: &PeFile<'a, Pe, &'a ReadCache<&'a File>>,
    file: &File,
) -> Result<Binary, Damaged> {
    let header = image.nt_headers().file_header();
    let machine = match header.machine.get(LittleEndian) {
        pe::IMAGE_FILE_MACHINE_AMD64 => "x86_64".into(),
        pe::IMAGE_FILE_MACHINE_ARM64 => "arm64".into(),
        pe::IMAGE_FILE_MACHINE_I386 => "x86".into(),
        other => format!("machine {:#x}", other.0),
    };
    let is_library = header.characteristics.get(LittleEndian).0 & pe::IMAGE_FILE_DLL.0 != 0;
    let mut binary = Binary {
        format: Format::Pe,
        machine,
        is_library,
        ..Binary::default()
    };
    let sections = image.section_table();
    // Section names have eight bytes here.
    for section in sections
        .iter()
        .filter(|section| section.raw_name() == b".nv_fatb")
    {
        let (offset, size) = section.pe_file_range();
        binary.gpu_problem = gpu::cuda(
            file,
            u64::from(offset)..u64::from(offset) + u64::from(size),
            &mut binary.gpu_targets,
        )
        .err();
    }
    // The library's import reader loads the whole section that holds the table, which can be huge.
    let Some(imports) = image.data_directory(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) else {
        return Ok(binary);
    };
    let damaged = || Damaged("its import table lies outside its sections".into());
    let place = |address: u32| {
        sections
            .pe_file_range_at(address)
            .map(|(offset, size)| u64::from(offset)..u64::from(offset) + u64::from(size))
            .ok_or_else(damaged)
    };
    for index in 0..MAX_IMPORTS {
        let at = place(
            imports
                .virtual_address
                .get(LittleEndian)
                .saturating_add(index * DESCRIPTOR_BYTES),
        )?;
        let descriptor: &pe::ImageImportDescriptor =
            image.data().read_at(at.start).map_err(|()| damaged())?;
        if descriptor.is_null() {
            break;
        }
        let name = image
            .data()
            .read_bytes_at_until(place(descriptor.name.get(LittleEndian))?, 0)
            .map_err(|()| damaged())?;
        binary
            .needed
            .push(String::from_utf8_lossy(name).into_owned());
    }
    Ok(binary)
}
