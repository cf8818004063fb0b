//! Tarballs. Each feature is either read or refused by name.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::sparse;
use crate::unpack::tree::Tree;

/// The length of the name in a header without extensions.
const SHORT_NAME_BYTES: usize = 100;

pub(super) fn unpack(mut input: impl Read, tree: &Tree) -> io::Result<()> {
    repack_tar::each_entry(&mut input, |entry| unpack_entry(entry, tree))
}

/// `tar --label` starts with a header that has no size, which the `tar` crate cannot read.
pub(super) fn is_volume_label(header: &[u8]) -> bool {
    tar::Header::from_byte_slice(header).entry_type().as_byte() == b'V'
}

fn unsupported(path: &Path, feature: &str) -> io::Error {
    let path = path.display();
    io::Error::other(format!("`{path}` is {feature}, which is not supported"))
}

fn unpack_entry(entry: &mut tar::Entry<impl Read>, tree: &Tree) -> io::Result<()> {
    let kind = entry.header().entry_type().as_byte();
    let path = entry.path()?.into_owned();
    if kind == b'g' {
        return check_global_header(entry, &path);
    }
    // Old tars mark a folder only with a final slash.
    let has_slash = path.as_os_str().as_bytes().ends_with(b"/");
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    match kind {
        // Tools disagree on whether that many bytes follow, so entries could be lost.
        b'1'..=b'6' if entry.size() > 0 => Err(unsupported(&path, "a link or folder with a size")),
        b'0' if has_slash && entry.size() == 0 => tree.folder(&path),
        b'0' | b'7' | b'S' => unpack_file(entry, path, tree),
        b'1' => tree.hard_link(&path, &target),
        b'2' => tree.symlink(&path, &target),
        b'5' => tree.folder(&path),
        // The folders of GNU's incremental archives hold a list of their files.
        b'D' => {
            io::copy(entry, &mut io::sink())?;
            tree.folder(&path)
        }
        // Devices, pipes, the volume's label and Solaris's access lists have no place in a package.
        b'3' | b'4' | b'6' | b'V' | b'A' => Ok(()),
        b'M' => Err(unsupported(&path, "a part of a multi-volume archive")),
        other => {
            let feature = format!("a tar entry of type `{}`", other.escape_ascii());
            Err(unsupported(&path, &feature))
        }
    }
}

/// The `tar` crate does not apply a global header. `git archive` writes one with only a comment.
fn check_global_header(entry: &mut tar::Entry<impl Read>, path: &Path) -> io::Result<()> {
    if entry.size() > repack_tar::MAX_HEADER_BYTES {
        let cause = "an entry's header is over the limit of 1 MiB";
        return Err(io::Error::other(cause));
    }
    for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
        let key = record.key().unwrap_or_default();
        if key == "GNU.volume.filename" {
            return Err(unsupported(path, "a part of a multi-volume archive"));
        }
        if matches!(key, "path" | "linkpath" | "size") || key.starts_with("GNU.sparse.") {
            let feature = format!("a global pax header that sets `{key}`");
            return Err(unsupported(path, &feature));
        }
    }
    Ok(())
}

fn unpack_file(
    entry: &mut tar::Entry<impl Read>,
    mut path: PathBuf,
    tree: &Tree,
) -> io::Result<()> {
    let sparse = read_records(entry, &mut path)?;
    let mode = entry.header().mode()?;
    let modified = entry.header().mtime().ok();
    let write = |contents: &mut dyn Read, size| {
        let mut contents = contents.take(size);
        tree.file(&path, mode, modified, &mut contents)?;
        if contents.limit() > 0 {
            let cause = format!("it ends in the middle of `{}`", path.display());
            return Err(io::Error::other(cause));
        }
        Ok(())
    };
    let stored_size = entry.size();
    if !sparse.is_sparse {
        return write(entry, stored_size);
    }
    let mut expanded = sparse
        .expand(entry, stored_size)
        .map_err(|error| io::Error::other(format!("`{}`: {error}", path.display())))?;
    let size = expanded.size;
    write(&mut expanded, size)
}

/// Reads the pax records that the `tar` crate ignores. A sparse file has its real `path` among them.
fn read_records(
    entry: &mut tar::Entry<impl Read>,
    path: &mut PathBuf,
) -> io::Result<sparse::Records> {
    let mut sparse = sparse::Records::default();
    let mut has_name = false;
    let mut is_whole = true;
    for record in entry.pax_extensions()?.into_iter().flatten() {
        // The crate cannot read a value with a line break, as extended attributes often have.
        let Ok(record) = record else {
            is_whole = false;
            continue;
        };
        match record.key_bytes() {
            b"path" => has_name = true,
            b"GNU.sparse.name" => {
                has_name = true;
                *path = OsStr::from_bytes(record.value_bytes()).into();
            }
            b"SUN.holesdata" | b"SCHILY.realsize" => {
                return Err(unsupported(path, "a sparse file of Solaris tar or star"));
            }
            key => {
                if let Some(key) = key.strip_prefix(b"GNU.sparse.") {
                    sparse.add(key, record.value_bytes())?;
                }
            }
        }
    }
    let is_stand_in = path.to_string_lossy().contains("GNUSparseFile.");
    let may_be_cut = !has_name && path.as_os_str().len() == SHORT_NAME_BYTES;
    if !is_whole && (is_stand_in || may_be_cut) {
        return Err(unsupported(path, "named by a pax header with a line break"));
    }
    Ok(sparse)
}
