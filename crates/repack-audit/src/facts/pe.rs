//! Windows DLLs and programs.

use std::fs::File;
use std::ops::Range;

use object::read::ReadCache;
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile};
use object::{FileKind, LittleEndian, Pod, ReadRef, pe};
use repack_gpu::{Containers, Vendor};

use super::binary::{Binary, Format};
use super::damaged::Damaged;

type Image<'a, Pe> = PeFile<'a, Pe, &'a ReadCache<&'a File>>;

/// Without this attribute, a delay-load descriptor is of the old kind, whose addresses include the image base.
const RELATIVE_ADDRESSES: u32 = 1;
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
    for name in delay_loaded_dlls(image)? {
        let mut needed = binary.needed.iter();
        if !needed.any(|other| other.eq_ignore_ascii_case(&name)) {
            binary.needed.push(name.clone());
            binary.delay_loaded.insert(name);
        }
    }
    for section in image.section_table().iter() {
        if section.raw_name() == FATBIN_SECTION {
            let range = file_range(section.pe_file_range());
            binary.add_gpu_code(&Containers::read(file, range, Vendor::Nvidia));
        }
    }
    Ok(binary)
}

fn imported_dlls<Pe: ImageNtHeaders>(image: &Image<Pe>) -> Result<Vec<String>, Damaged> {
    let name_of = |descriptor: &pe::ImageImportDescriptor| {
        (!descriptor.is_null()).then(|| descriptor.name.get(LittleEndian))
    };
    names_in_table(image, pe::IMAGE_DIRECTORY_ENTRY_IMPORT, name_of)
}

fn delay_loaded_dlls<Pe: ImageNtHeaders>(image: &Image<Pe>) -> Result<Vec<String>, Damaged> {
    let base = image.nt_headers().optional_header().image_base() as u32;
    let name_of = |descriptor: &pe::ImageDelayloadDescriptor| {
        let address = descriptor.dll_name_rva.get(LittleEndian);
        if address == 0 {
            None
        } else if descriptor.attributes.get(LittleEndian) & RELATIVE_ADDRESSES == 0 {
            Some(address.checked_sub(base).unwrap_or(address))
        } else {
            Some(address)
        }
    };
    names_in_table(image, pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, name_of)
}

/// `name_of` gives the address of a descriptor's name, or `None` at the end of the table.
///
/// `object`'s own readers load the whole section that holds the table, which can be huge.
fn names_in_table<Pe: ImageNtHeaders, Descriptor: Pod>(
    image: &Image<Pe>,
    directory: usize,
    name_of: impl Fn(&Descriptor) -> Option<u32>,
) -> Result<Vec<String>, Damaged> {
    let mut names = Vec::new();
    let Some(table) = image.data_directory(directory) else {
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
        let distance = index * size_of::<Descriptor>() as u32;
        let place = locate(table_address.saturating_add(distance))?;
        let descriptor = data.read_at(place.start).map_err(|()| damaged())?;
        let Some(address) = name_of(descriptor) else {
            break;
        };
        let name = data.read_bytes_at_until(locate(address)?, 0);
        names.push(String::from_utf8_lossy(name.map_err(|()| damaged())?).into_owned());
    }
    Ok(names)
}

fn file_range((offset, size): (u32, u32)) -> Range<u64> {
    let start = u64::from(offset);
    start..start + u64::from(size)
}
