//! 7z.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use sevenz_rust2::{ArchiveEntry, ArchiveReader, Error, Password};

use super::format::{Archive, Format};
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    magic: b"7z\xbc\xaf\x27\x1c",
    unpack,
};

const MAX_MEMORY_KIB: usize = 2 << 20;
/// This attribute says that the upper half of the attributes is a Unix mode.
const HAS_MODE: u32 = 0x8000;
const ENCRYPTED: &str = "the 7z archive is encrypted, which is not supported";

fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let file = BufReader::with_capacity(1 << 18, fs_err::File::open(archive.path)?);
    let mut reader = ArchiveReader::new_with_memory_limit(file, Password::empty(), MAX_MEMORY_KIB)
        .map_err(explain)?;
    reader.set_thread_count(archive.threads as u32);
    let mut done = 0u64;
    reader
        .for_each_entries(|entry, contents| {
            unpack_entry(entry, contents, tree)?;
            done = done.saturating_add(entry.compressed_size);
            (archive.progress)(done, Some(archive.size));
            Ok(true)
        })
        .map_err(explain)
}

fn unpack_entry(entry: &ArchiveEntry, contents: &mut dyn Read, tree: &Tree) -> io::Result<()> {
    let name = entry.name.replace('\\', "/");
    let path = Path::new(&name);
    let mut mode = 0;
    if entry.has_windows_attributes && entry.windows_attributes & HAS_MODE != 0 {
        mode = entry.windows_attributes >> 16;
    }
    if entry.is_anti_item {
        let cause = format!("`{name}` is a 7z deletion mark, which is not supported");
        Err(io::Error::other(cause))
    } else if entry.is_directory {
        tree.folder(path)
    } else if mode & 0o170_000 == 0o120_000 {
        tree.symlink_from(path, contents)
    } else {
        let modified = SystemTime::from(entry.last_modified_date);
        let age = modified.duration_since(SystemTime::UNIX_EPOCH).ok();
        tree.file(path, mode, age.map(|age| age.as_secs()), contents)
    }
}

fn explain(error: Error) -> io::Error {
    match error {
        Error::Io(error, _) => error,
        Error::PasswordRequired => io::Error::other(ENCRYPTED),
        Error::UnsupportedCompressionMethod(method) if method.starts_with("AES") => {
            io::Error::other(ENCRYPTED)
        }
        Error::UnsupportedCompressionMethod(method) => {
            io::Error::other(format!("the 7z method {method} is not supported"))
        }
        other => io::Error::other(format!("the 7z archive is unreadable: {other}")),
    }
}
