//! The archive formats, each in a file of its own. A file's first bytes say which it has.

mod cpio;
mod deb;
mod format;
mod rpm;
mod seven_zip;
mod sparse;
mod stream;
mod tar;
mod zip;

use std::io;

pub(super) use format::Archive;
use format::Format;

use super::compression::{Peeked, is_tar};
use super::tree::Tree;

const FORMATS: &[Format] = &[deb::FORMAT, rpm::FORMAT, seven_zip::FORMAT, zip::FORMAT];

/// Those of conda-build and of rattler-build, in lower case.
const SUFFIXES: &[&str] = &[
    ".7z",
    ".deb",
    ".rpm",
    ".tar",
    ".tar.bz2",
    ".tar.gz",
    ".tar.lz",
    ".tar.lzma",
    ".tar.lzo",
    ".tar.xz",
    ".tar.z",
    ".tar.zst",
    ".taz",
    ".tbz",
    ".tbz2",
    ".tgz",
    ".tlz",
    ".txz",
    ".tz2",
    ".tzst",
    ".whl",
    ".zip",
];

/// The name decides whether a file is unpacked, so that a jar stays whole although it is a zip.
pub(super) fn is_archive(name: &str) -> bool {
    let name = name.to_lowercase();
    SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Hands each entry to the tree, which does the writing and all the checks.
pub(super) fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let start = Peeked::new(io::BufReader::new(fs_err::File::open(archive.path)?))?.start;
    let known = FORMATS.iter().find(|known| start.starts_with(known.magic));
    if let Some(format) = known.filter(|_| !is_tar(&start)) {
        return (format.unpack)(archive, tree);
    }
    if stream::unpack(archive.stream()?, archive.threads, tree)? {
        return Ok(());
    }
    // A zip is found from its end, and may start with the program that extracts it.
    if zip::open(archive.path).is_ok() {
        return (zip::FORMAT.unpack)(archive, tree);
    }
    let shown = start[..start.len().min(16)].escape_ascii();
    Err(io::Error::other(format!(
        "it is no tar, cpio, zip, 7z, deb or rpm archive; it starts with `{shown}`"
    )))
}
