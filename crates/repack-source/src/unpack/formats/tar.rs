//! Tarballs.

use std::io::{self, BufRead, Read};

use tar::EntryType;

use super::format::{Archive, Format};
use crate::unpack::compression::decoder;
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    suffixes: &[
        ".tar",
        ".tgz",
        ".tbz",
        ".tbz2",
        ".txz",
        ".tar.gz",
        ".tar.bz2",
        ".tar.xz",
        ".tar.zst",
        ".tar.lzma",
        ".tar.z",
    ],
    unpack,
};

fn unpack(archive: &Archive, tree: &Tree) -> io::Result<()> {
    unpack_stream(archive.name, archive.stream()?, archive.threads, tree)
}

/// The last suffix of `name` tells the compression.
pub(super) fn unpack_stream(
    name: &str,
    input: impl BufRead,
    threads: usize,
    tree: &Tree,
) -> io::Result<()> {
    let suffix = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    repack_tar::each_entry(&mut decoder(&suffix, input, threads)?, |entry| {
        let path = entry.path()?.into_owned();
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => tree.folder(&path),
            EntryType::Symlink => tree.symlink(&path, &target),
            EntryType::Link => tree.hard_link(&path, &target),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mode = entry.header().mode()?;
                let modified = entry.header().mtime().ok();
                let size = entry.size();
                let mut contents = entry.take(size);
                tree.file(&path, mode, modified, &mut contents)?;
                if contents.limit() > 0 {
                    return Err(io::Error::other(format!(
                        "it ends in the middle of `{}`",
                        path.display()
                    )));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    })
}
