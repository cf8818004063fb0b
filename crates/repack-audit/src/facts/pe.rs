//! Windows DLLs and programs.

use std::fs::File;
use std::ops::Range;

use object::read::ReadCache;
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{FileKind, LittleEndian, ReadRef, pe};

use super::binary::{Binary, Format};
use super::damaged::Damaged;
use super::gpu_code;

type Image<'a, Pe> = PeFile<'a, Pe, &'a ReadCache<&'a File>>;

const DESCRIPTOR_BYTES: u32 = 20;
const MAX_IMPORTS: u32 = 4096;
/// `.nv_fatbin`, cut to the eight bytes that a section's name has here.
const FATBIN_SECTION: &[u8] = b".nv_fatb";

pub(super) fn read<'a>(data: &'a ReadCache<&'a File>, file: &File) -> Result<Binary, Damaged> {
    match FileKind::parse(data)? {
        FileKind::Pe32 => facts(&Image::<pe::ImageNtHeaders32>::parse(data)?, file),
        _ => facts(&Image::<pe::ImageNtHeaders64>::parse(data)?, file),
    }
}

fn facts<Pe: ImageNtHeaders>(image: &Image<Pe>, file: &File) -> Result<Binary, Damaged> {
    let header = image.nt_headers().file_header();
    let machine = match header.machine.get(LittleEndian) {
        pe::IMAGE_FILE_MACHINE_AMD64 => "x86_64".into(),
        pe::IMAGE_FILE_MACHINE_ARM64 => "arm64".into(),
        pe::IMAGE_FILE_MACHINE_I386 => "x86".into(),
        other => format!("machine {:#x}", other.0),
    };
    let mut binary = Binary {
        format: Format::Pe,
        machine,
        is_library: header.characteristics.get(LittleEndian).0 & pe::IMAGE_FILE_DLL.0 != 0,
        needed: imported_dlls(image)?,
        ..Binary::default()
    };
    for section in image.section_table().iter() {
        if section.raw_name() == FATBIN_SECTION {
            let range = file_range(section.pe_file_range());
            binary.gpu_problem = gpu_code::scan_cuda(file, range, &mut binary.gpu_targets).err();
        }
    }
    Ok(binary)
}

/// `object`'s own import reader loads the whole section that holds the table, which can be huge.
fn imported_dlls<Pe: ImageNtHeaders>(image: &Image<Pe>) -> Result<Vec<String>, Damaged> {
    let mut names = Vec::new();
    let Some(table) = image.data_directory(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) else {
        return Ok(names);
    };
    let table_address = table.virtual_address.get(LittleEndian);
    let data = image.data();
    let damaged = || Damaged("its import table lies outside its sections".into());
    let locate = |address: u32| {
        let place = image.section_table().pe_file_range_at(address);
        place.map(file_range).ok_or_else(damaged)
    };
    for index in 0..MAX_IMPORTS {
        let place = locate(table_address.saturating_add(index * DESCRIPTOR_BYTES))?;
        let descriptor: &pe::ImageImportDescriptor =
            data.read_at(place.start).map_err(|()| damaged())?;
        if descriptor.is_null() {
            break;
        }
        let place = locate(descriptor.name.get(LittleEndian))?;
        let name = data.read_bytes_at_until(place, 0).map_err(|()| damaged())?;
        names.push(String::from_utf8_lossy(name).into_owned());
    }
    Ok(names)
}

fn file_range((offset, size): (u32, u32)) -> Range<u64> {
    let start = u64::from(offset);
    start..start + u64::from(size)
}
