//! Zip files and wheels.

use std::io::{self, BufReader};
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rayon::prelude::*;
use zip::ZipArchive;

use super::format::{Archive, Format};
use crate::unpack::tree::Tree;

pub(super) const FORMAT: Format = Format {
    suffixes: &[".zip", ".whl"],
    unpack,
};

type Zip = ZipArchive<BufReader<fs_err::File>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    compressed_size: u64,
    index: usize,
}

fn open(path: &Path) -> io::Result<Zip> {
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
    let member = zip.by_index(index)?;
    let name = member.name()?.replace('\\', "/");
    if name.ends_with('/') {
        tree.folder(name.as_ref())
    } else if member.is_symlink() {
        tree.symlink_from(name.as_ref(), member)
    } else {
        tree.file(name.as_ref(), member.unix_mode().unwrap_or(0), None, member)
    }
}
