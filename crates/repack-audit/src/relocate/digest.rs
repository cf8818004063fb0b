//! Proof that an edit left a binary's code and data alone.

use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use object::read::ReadCache;
use object::{Object, ObjectSection, SectionKind};
use rattler_digest::{HashingWriter, Sha256};

const CODE_AND_DATA: [SectionKind; 5] = [
    SectionKind::Text,
    SectionKind::Data,
    SectionKind::ReadOnlyData,
    SectionKind::ReadOnlyString,
    SectionKind::Tls,
];
const BUFFER_BYTES: usize = 1 << 20;

/// A digest of an ELF file's code and data and their addresses, which relocation must not change.
pub fn code_digest(path: &Path) -> io::Result<[u8; 32]> {
    let tables = ReadCache::new(fs_err::File::open(path)?);
    let parsed = object::File::parse(&tables).map_err(io::Error::other)?;
    // patchelf moves `.interp` to make room for more program headers.
    let mut sections: Vec<_> = parsed
        .sections()
        .filter(|section| {
            CODE_AND_DATA.contains(&section.kind()) && section.name() != Ok(".interp")
        })
        .collect();
    sections.sort_by_key(ObjectSection::address);

    // The cache would keep every section in memory, so they stream through a second handle.
    let mut file = BufReader::with_capacity(BUFFER_BYTES, fs_err::File::open(path)?);
    let mut hasher = HashingWriter::<_, Sha256>::new(io::sink());
    for section in sections {
        let Some((offset, size)) = section.file_range() else {
            continue;
        };
        hasher.write_all(&section.address().to_le_bytes())?;
        file.seek(io::SeekFrom::Start(offset))?;
        io::copy(&mut (&mut file).take(size), &mut hasher)?;
    }
    let (_, digest) = hasher.finalize();
    Ok(digest.into())
}
