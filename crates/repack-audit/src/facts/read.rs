//! Telling a binary's format from its first bytes.

use std::io::{self, Read};
use std::path::Path;

use object::Endianness;
use object::elf::{FileHeader32, FileHeader64};
use object::read::ReadCache;

use super::binary::Binary;
use super::damaged::Damaged;
use super::{elf, pe};

impl Binary {
    /// `None` for any other file, objects and GPU code among them. A damaged binary is `InvalidData`.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let file = fs_err::File::open(path)?;
        let file_size = file.metadata()?.len();
        let mut magic = Vec::new();
        (&file).take(5).read_to_end(&mut magic)?;

        let file = file.file();
        let data = ReadCache::new(file);
        let facts = match magic[..] {
            [0x7f, b'E', b'L', b'F', 1] => elf::read::<FileHeader32<Endianness>>(&data, file),
            [0x7f, b'E', b'L', b'F', _] => elf::read::<FileHeader64<Endianness>>(&data, file),
            [b'M', b'Z', ..] if has_windows_name(path) => pe::read(&data, file).map(Some),
            _ => Ok(None),
        };
        match facts {
            Ok(facts) => Ok(facts.map(|binary| Self {
                file_size,
                ..binary
            })),
            Err(Damaged(cause)) => Err(io::Error::new(io::ErrorKind::InvalidData, cause)),
        }
    }
}

/// PE's two bytes of magic alone would take some text files for binaries.
fn has_windows_name(path: &Path) -> bool {
    let suffix = path.extension().unwrap_or_default();
    ["dll", "exe", "pyd"]
        .iter()
        .any(|known| suffix.eq_ignore_ascii_case(known))
}
