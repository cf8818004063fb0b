//! Zip files and wheels.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rayon::prelude::*;
use zip::{CompressionMethod, ZipArchive};

use super::format::{Archive, Format};
use crate::unpack::compression::Compressor;
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    magic: b"PK\x03\x04",
    unpack,
};

type Zip = ZipArchive<BufReader<fs_err::File>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    compressed_size: u64,
    index: usize,
}

pub(super) fn open(path: &Path) -> io::Result<Zip> {
    let file = BufReader::with_capacity(1 << 18, fs_err::File::open(path)?);
    Ok(ZipArchive::new(file)?)
}

/// Members are independent, so threads take them from one queue, the largest first.
fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    let mut listing = open(archive.path)?;
    let mut queue = Vec::new();
    for index in 0..listing.len() {
        let compressed_size = listing.by_index_raw(index)?.compressed_size();
        queue.push(Member {
            compressed_size,
            index,
        });
    }
    queue.sort_by(|a, b| b.cmp(a));
    let next = AtomicUsize::new(0);
    let done = AtomicU64::new(0);
    (0..archive.threads).into_par_iter().try_for_each(|_| {
        let mut zip = open(archive.path)?;
        while let Some(member) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
            unpack_member(&mut zip, member.index, tree)?;
            let before = done.fetch_add(member.compressed_size, Ordering::Relaxed);
            (archive.progress)(before + member.compressed_size, Some(archive.size));
        }
        Ok(())
    })
}

fn unpack_member(zip: &mut Zip, index: usize, tree: &Tree) -> io::Result<()> {
    let mut raw = zip.by_index_raw(index)?;
    let name = raw.name()?.replace('\\', "/");
    let mode = raw.unix_mode().unwrap_or(0);
    let is_symlink = raw.is_symlink();
    let write = |contents: &mut dyn Read| {
        if name.ends_with('/') {
            tree.folder(name.as_ref())
        } else if is_symlink {
            tree.symlink_from(name.as_ref(), contents)
        } else {
            tree.file(name.as_ref(), mode, None, contents)
        }
    };
    let Some(compressor) = compressor(raw.compression()).filter(|_| !raw.encrypted()) else {
        drop(raw);
        return write(&mut zip.by_index(index)?);
    };
    let expected_crc = raw.crc32();
    let mut header = Vec::new();
    if compressor == Compressor::Lzma {
        // A version and a length precede the five bytes of properties. A `.lzma` file has the size after them.
        let mut start = [0; 9];
        raw.read_exact(&mut start)?;
        header = [&start[4..], &raw.size().to_le_bytes()].concat();
    }
    let input = BufReader::new(header.as_slice().chain(raw));
    let mut contents = flate2::CrcReader::new(compressor.decoder(input, 1)?);
    write(&mut contents)?;
    if contents.crc().sum() != expected_crc {
        return Err(io::Error::other(format!("`{name}` has the wrong checksum")));
    }
    Ok(())
}

/// The methods for which the `zip` crate would bring in a second decoder.
fn compressor(method: CompressionMethod) -> Option<Compressor> {
    match method {
        CompressionMethod::BZIP2 => Some(Compressor::Bzip2),
        CompressionMethod::LZMA => Some(Compressor::Lzma),
        CompressionMethod::XZ => Some(Compressor::Xz),
        CompressionMethod::ZSTD => Some(Compressor::Zstd),
        _ => None,
    }
}
