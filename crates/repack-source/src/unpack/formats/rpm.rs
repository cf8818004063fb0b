//! RPM packages: a lead, two headers, and a compressed cpio archive.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::cpio::{self, Inode, Member};
use super::format::{Archive, Format};
use crate::unpack::compression::{check_to_end, decompressed};
use crate::unpack::tree::{MAX_ENTRIES, Tree};

pub(super) const FORMAT: Format = Format {
    magic: &[0xed, 0xab, 0xee, 0xdb],
    unpack,
};

const LEAD_BYTES: usize = 96;
const HEADER_MAGIC: [u8; 3] = [0x8e, 0xad, 0xe8];
/// rpm's own limit.
const MAX_HEADER_BYTES: u64 = 256 << 20;

const FILE_SIZES: u64 = 1028;
const FILE_MODES: u64 = 1030;
const FILE_TIMES: u64 = 1034;
const FILE_FLAGS: u64 = 1037;
const FILE_DEVICES: u64 = 1095;
const FILE_INODES: u64 = 1096;
const FOLDER_INDEXES: u64 = 1116;
const BASE_NAMES: u64 = 1117;
const FOLDER_NAMES: u64 = 1118;
const LONG_FILE_SIZES: u64 = 5008;
/// The flag of a file that the header lists and the payload lacks.
const GHOST: u64 = 1 << 6;

fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let mut input = archive.stream()?;
    input.read_exact(&mut [0; LEAD_BYTES])?;
    let signature = Header::read(&mut input)?;
    let padding = signature.data.len().next_multiple_of(8) - signature.data.len();
    input.read_exact(&mut [0; 8][..padding])?;
    let header = Header::read(&mut input)?;

    // Only RPM v6, and older ones with a file over 4 GB, need the header's list.
    let files = OnceCell::new();
    let described = |index: usize| {
        let files = files.get_or_init(|| header.files()).as_ref();
        let file = files.and_then(|files| files.get(index));
        file.map(ListedFile::member).ok_or_else(damaged)
    };
    let mut payload = decompressed(input, archive.threads)?.stream;
    cpio::unpack(&mut payload, described, tree)?;
    check_to_end(payload)
}

fn damaged() -> io::Error {
    io::Error::other("its RPM header is damaged")
}

fn big_endian(bytes: &[u8]) -> u64 {
    let mut padded = [0; 8];
    padded[8 - bytes.len()..].copy_from_slice(bytes);
    u64::from_be_bytes(padded)
}

fn read_bytes(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input
        .take(length.min(MAX_HEADER_BYTES))
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 != length {
        return Err(damaged());
    }
    Ok(bytes)
}

struct Header {
    /// Sixteen bytes for each field: its tag, its type, its offset in `data` and its count.
    index: Vec<u8>,
    data: Vec<u8>,
}

struct Field<'a> {
    /// From its first value to the end of the header.
    bytes: &'a [u8],
    count: usize,
}

/// Many files share a folder, so the paths are joined only when needed.
struct ListedFile<'a> {
    folder: &'a Path,
    name: &'a Path,
    pathless: Member,
}

impl ListedFile<'_> {
    fn member(&self) -> Member {
        let folder = self.folder.strip_prefix("/").unwrap_or(self.folder);
        Member {
            path: folder.join(self.name),
            ..self.pathless.clone()
        }
    }
}

impl Header {
    fn read(input: &mut impl Read) -> io::Result<Self> {
        let start = read_bytes(input, 16)?;
        if !start.starts_with(&HEADER_MAGIC) {
            return Err(damaged());
        }
        Ok(Self {
            index: read_bytes(input, 16 * big_endian(&start[8..12]))?,
            data: read_bytes(input, big_endian(&start[12..]))?,
        })
    }

    fn field(&self, tag: u64) -> Option<Field<'_>> {
        let mut entries = self.index.chunks(16);
        let entry = entries.find(|entry| big_endian(&entry[..4]) == tag)?;
        Some(Field {
            bytes: self.data.get(big_endian(&entry[8..12]) as usize..)?,
            count: big_endian(&entry[12..]).min(MAX_ENTRIES) as usize,
        })
    }

    /// Empty if the header lacks the field.
    fn numbers(&self, tag: u64, width: usize) -> Vec<u64> {
        let Some(field) = self.field(tag) else {
            return Vec::new();
        };
        let values = field.bytes.chunks_exact(width).take(field.count);
        values.map(big_endian).collect()
    }

    fn paths(&self, tag: u64) -> Option<Vec<&Path>> {
        let field = self.field(tag)?;
        let values = field.bytes.split(|byte| *byte == 0).take(field.count);
        Some(
            values
                .map(|name| OsStr::from_bytes(name).as_ref())
                .collect(),
        )
    }

    /// The files as the payload holds them. `None` if the fields disagree.
    fn files(&self) -> Option<Vec<ListedFile<'_>>> {
        let folders = self.paths(FOLDER_NAMES)?;
        let folder_indexes = self.numbers(FOLDER_INDEXES, 4);
        let modes = self.numbers(FILE_MODES, 2);
        let times = self.numbers(FILE_TIMES, 4);
        let flags = self.numbers(FILE_FLAGS, 4);
        let devices = self.numbers(FILE_DEVICES, 4);
        let inodes = self.numbers(FILE_INODES, 4);
        let mut sizes = self.numbers(LONG_FILE_SIZES, 8);
        if sizes.is_empty() {
            sizes = self.numbers(FILE_SIZES, 4);
        }
        let mut files: Vec<ListedFile> = Vec::new();
        let mut latest_names = HashMap::new();
        for (index, name) in self.paths(BASE_NAMES)?.into_iter().enumerate() {
            let optional = |values: &[u64]| values.get(index).copied().unwrap_or(0);
            let mut member = Member {
                path: Default::default(),
                mode: *modes.get(index)? as u32,
                modified: optional(&times),
                size: *sizes.get(index)?,
                inode: None,
                byte_sum: None,
            };
            if !member.is_regular() && !member.is_symlink() {
                member.size = 0;
            }
            let inode = Inode {
                device: optional(&devices),
                number: optional(&inodes),
            };
            let may_be_linked = member.is_regular() && optional(&flags) & GHOST == 0;
            // Only the last name of a file carries the contents.
            if may_be_linked
                && inode.number > 0
                && let Some(earlier) = latest_names.insert(inode, index)
            {
                files[earlier].pathless.size = 0;
                files[earlier].pathless.inode = Some(inode);
                member.inode = Some(inode);
            }
            files.push(ListedFile {
                folder: folders.get(*folder_indexes.get(index)? as usize)?,
                name,
                pathless: member,
            });
        }
        Some(files)
    }
}
