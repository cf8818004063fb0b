//! The archive formats, each read as a stream of entries.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use tar::EntryType;

use super::compression::decoder;
use super::tree::Tree;
use crate::Progress;

const MAX_LINK_BYTES: u64 = 4096;

pub(super) enum Format {
    /// With the suffix that names its compression.
    Tar(String),
    Zip,
    Deb,
    Rpm,
}

/// `None` for a file that is no archive.
pub(super) fn by_name(name: &str) -> Result<Option<Format>, String> {
    let name = name.to_lowercase();
    let (stem, suffix) = name.rsplit_once('.').unwrap_or((&name, ""));
    Ok(match suffix {
        "tar" | "tgz" | "tbz" | "tbz2" | "txz" => Some(Format::Tar(suffix.into())),
        "gz" | "bz2" | "xz" | "zst" | "lzma" | "z" if stem.ends_with(".tar") => {
            Some(Format::Tar(suffix.into()))
        }
        "zip" | "whl" => Some(Format::Zip),
        "deb" => Some(Format::Deb),
        "rpm" => Some(Format::Rpm),
        "7z" => {
            return Err(
                "7z is not supported; give the file another suffix with `fn`, and unpack it in the script".into()
            );
        }
        _ => None,
    })
}

impl Format {
    pub fn unpack(&self, archive: &Path, tree: &Tree, progress: Progress) -> io::Result<()> {
        let file = fs_err::File::open(archive)?;
        let total = file.metadata()?.len();
        let mut input = BufReader::with_capacity(
            1 << 20,
            Counted {
                file,
                done: 0,
                total,
                progress,
            },
        );
        match self {
            Self::Tar(suffix) => tar(decoder(suffix, input)?, tree),
            Self::Zip => zip(archive, total, tree, progress),
            Self::Rpm => {
                let compression = rpm::PackageMetadata::parse(&mut input)
                    .and_then(|header| header.get_payload_compressor())
                    .map_err(io::Error::other)?;
                cpio(decoder(&compression.to_string(), input)?, tree)
            }
            Self::Deb => {
                let mut members = ar::Archive::new(input);
                while let Some(member) = members.next_entry().transpose()? {
                    let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
                    if name.starts_with("data.tar") {
                        return tar(
                            decoder(
                                name.rsplit('.').next().unwrap_or_default(),
                                BufReader::with_capacity(1 << 20, member),
                            )?,
                            tree,
                        );
                    }
                }
                Err(io::Error::other("it has no data.tar"))
            }
        }
    }
}

struct Counted<'a> {
    file: fs_err::File,
    done: u64,
    total: u64,
    progress: Progress<'a>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.done += length as u64;
        (self.progress)(self.done, Some(self.total));
        Ok(length)
    }
}

fn tar(mut input: impl Read, tree: &Tree) -> io::Result<()> {
    repack_tar::each_entry(&mut input, |entry| {
        let (path, size) = (entry.path()?.into_owned(), entry.size());
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let header = entry.header();
        match header.entry_type() {
            EntryType::Directory => tree.folder(&path)?,
            EntryType::Symlink => tree.symlink(&path, &target)?,
            EntryType::Link => tree.hard_link(&path, &target)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let (mode, modified) = (header.mode()?, header.mtime().ok());
                let mut contents = entry.take(size);
                tree.file(&path, mode, modified, &mut contents)?;
                if contents.limit() > 0 {
                    return Err(io::Error::other(format!(
                        "it ends in the middle of `{}`",
                        path.display()
                    )));
                }
            }
            _ => {}
        }
        Ok(())
    })
}

fn link_target(contents: impl Read) -> io::Result<PathBuf> {
    io::read_to_string(contents.take(MAX_LINK_BYTES)).map(PathBuf::from)
}

/// Members are independent, so threads take them from one queue, the largest first.
fn zip(archive: &Path, total: u64, tree: &Tree, progress: Progress) -> io::Result<()> {
    let open = || {
        Ok::<_, io::Error>(zip::ZipArchive::new(BufReader::with_capacity(
            1 << 18,
            fs_err::File::open(archive)?,
        ))?)
    };
    let mut listing = open()?;
    let mut members = (0..listing.len())
        .map(|index| Ok((listing.by_index_raw(index)?.compressed_size(), index)))
        .collect::<io::Result<Vec<_>>>()?;
    members.sort_by(|a, b| b.cmp(a));
    let (next, done) = (AtomicU64::new(0), AtomicU64::new(0));
    (0..rayon::current_num_threads().min(8))
        .into_par_iter()
        .try_for_each(|_| {
            let mut zip = open()?;
            while let Some((size, index)) =
                members.get(next.fetch_add(1, Ordering::Relaxed) as usize)
            {
                let member = zip.by_index(*index)?;
                let name = member.name()?.replace('\\', "/");
                match (name.ends_with('/'), member.is_symlink()) {
                    (true, _) => tree.folder(name.as_ref())?,
                    (_, true) => tree.symlink(name.as_ref(), &link_target(member)?)?,
                    _ => tree.file(name.as_ref(), member.unix_mode().unwrap_or(0), None, member)?,
                }
                progress(done.fetch_add(*size, Ordering::Relaxed) + size, Some(total));
            }
            Ok(())
        })
}

fn cpio(mut input: impl Read, tree: &Tree) -> io::Result<()> {
    // Of the names of one hard-linked file, only the last carries the contents.
    let mut waiting: HashMap<u32, Vec<PathBuf>> = HashMap::new();
    loop {
        let mut member = cpio::newc::Reader::new(input)?;
        let entry = member.entry().clone();
        if entry.is_trailer() {
            return waiting
                .values()
                .flatten()
                .try_for_each(|path| tree.file(path, 0, None, io::empty()));
        }
        let path = PathBuf::from(entry.name());
        match entry.mode() & 0o170_000 {
            0o040_000 => tree.folder(&path)?,
            0o120_000 => tree.symlink(&path, &link_target(&mut member)?)?,
            0o100_000 if entry.nlink() > 1 && entry.file_size() == 0 => {
                waiting.entry(entry.ino()).or_default().push(path)
            }
            0o100_000 => {
                tree.file(&path, entry.mode(), Some(entry.mtime().into()), &mut member)?;
                waiting
                    .remove(&entry.ino())
                    .into_iter()
                    .flatten()
                    .try_for_each(|other| tree.hard_link(&other, &path))?;
            }
            _ => {}
        }
        input = member.finish()?;
    }
}
