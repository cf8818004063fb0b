//! RPM packages: headers, then a compressed cpio archive.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;

use super::format::{Archive, Format};
use crate::unpack::compression::decoder;
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    suffixes: &[".rpm"],
    unpack,
};

const TYPE_BITS: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const SYMLINK: u32 = 0o120_000;
const REGULAR: u32 = 0o100_000;

fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let mut input = archive.stream()?;
    let headers = rpm::PackageMetadata::parse(&mut input).map_err(io::Error::other)?;
    let compression = headers.get_payload_compressor().map_err(io::Error::other)?;
    unpack_cpio(
        decoder(&compression.to_string(), input, archive.threads)?,
        tree,
    )
}

fn unpack_cpio(mut input: impl Read, tree: &Tree) -> io::Result<()> {
    // Of the names of one hard-linked file, only the last carries the contents.
    let mut waiting_by_inode: HashMap<u32, Vec<PathBuf>> = HashMap::new();
    loop {
        let mut member = cpio::newc::Reader::new(input)?;
        let entry = member.entry().clone();
        if entry.is_trailer() {
            break;
        }
        let path = PathBuf::from(entry.name());
        match entry.mode() & TYPE_BITS {
            FOLDER => tree.folder(&path)?,
            SYMLINK => tree.symlink_from(&path, &mut member)?,
            REGULAR if entry.nlink() > 1 && entry.file_size() == 0 => {
                waiting_by_inode.entry(entry.ino()).or_default().push(path);
            }
            REGULAR => {
                tree.file(&path, entry.mode(), Some(entry.mtime().into()), &mut member)?;
                for other_name in waiting_by_inode.remove(&entry.ino()).unwrap_or_default() {
                    tree.hard_link(&other_name, &path)?;
                }
            }
            _ => {}
        }
        input = member.finish()?;
    }
    // No contents came for these, so they are empty.
    for path in waiting_by_inode.values().flatten() {
        tree.file(path, 0, None, io::empty())?;
    }
    Ok(())
}
