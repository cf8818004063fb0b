//! The tar stream of a prefix's files, and what is learnt about each as it passes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use rattler_digest::Sha256;
use rattler_digest::digest::Digest;
use serde::Serialize;

use crate::scan::{Needles, Scanner};

const PREFIX_BYTES: usize = 255;
const LEGACY_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

fn padded(start: &str, length: usize) -> String {
    let padding = "_placehold"
        .chars()
        .cycle()
        .take(length.saturating_sub(start.len()));
    start.chars().chain(padding).collect()
}

/// The host prefix under `scratch`. It is long because a path inside a binary can only shrink.
pub fn padded_prefix(scratch: &Path) -> PathBuf {
    padded(&scratch.join("host").to_string_lossy(), PREFIX_BYTES).into()
}

/// How installers treat a placeholder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileMode {
    /// Replaced freely.
    Text,
    /// Replaced within its C string.
    Binary,
}

/// When the build prefix in a file is replaced on installation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replace {
    /// Not at all.
    Never,
    /// Only if the file is text.
    InText,
    /// In the mode that its contents suggest.
    Always,
    /// In this mode.
    As(FileMode),
}

/// A file to pack.
#[derive(Debug, Clone)]
pub struct PayloadFile {
    /// Relative to the prefix.
    pub path: String,
    /// When the build prefix in it is replaced.
    pub replace: Replace,
    /// Whether installers must copy it.
    pub no_link: bool,
}

/// A packed file. Serialized, it is an entry of `info/paths.json`.
#[derive(Debug, Clone, Serialize)]
pub struct PackedFile {
    /// Relative to the prefix.
    #[serde(rename = "_path")]
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) file_mode: Option<FileMode>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_link: bool,
    path_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prefix_placeholder: Option<String>,
    /// For a link, its target's.
    pub sha256: String,
    size_in_bytes: u64,
    /// Whether it holds the build prefix and will keep it when installed.
    #[serde(skip)]
    pub keeps_prefix: bool,
    /// Whether it holds the path of the work folder or the build environment.
    #[serde(skip)]
    pub leaks_build_path: bool,
}

impl PackedFile {
    /// Whether it is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.path_type == "softlink"
    }
}

pub(crate) fn header(kind: tar::EntryType, executable: bool, size: u64, mtime: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if executable { 0o775 } else { 0o664 });
    header.set_size(size);
    header.set_mtime(mtime);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// Writes `files` of `prefix`, which must lie directly in the build's scratch folder.
pub(crate) fn write(
    output: impl Write,
    prefix: &Path,
    files: &[PayloadFile],
    mtime: u64,
) -> io::Result<Vec<PackedFile>> {
    // The same stand-in whatever the folder, so that a package does not depend on where it was built.
    let placeholder = padded("/opt/repack/host", prefix.as_os_str().len());
    let finder = |path: &Path| Finder::new(path.as_os_str().as_bytes()).into_owned();
    let needles = Needles {
        prefix: (finder(prefix), placeholder.clone().into_bytes()),
        scratch: finder(prefix.parent().unwrap_or(prefix)),
        legacy: finder(LEGACY_PLACEHOLDER.as_ref()),
    };
    let mut tar = tar::Builder::new(output);
    let mut packed = Vec::with_capacity(files.len());
    for file in files {
        let source = prefix.join(&file.path);
        let metadata = fs_err::symlink_metadata(&source)?;
        let mut entry = PackedFile {
            path: file.path.clone(),
            file_mode: None,
            no_link: file.no_link,
            path_type: if metadata.is_symlink() {
                "softlink"
            } else {
                "hardlink"
            },
            prefix_placeholder: None,
            sha256: hex::encode(Sha256::digest([])),
            size_in_bytes: 0,
            keeps_prefix: false,
            leaks_build_path: false,
        };
        if metadata.is_symlink() {
            tar.append_link(
                &mut header(tar::EntryType::Symlink, true, 0, mtime),
                &file.path,
                fs_err::read_link(&source)?,
            )?;
        } else {
            let mut scanner = Scanner::new(fs_err::File::open(&source)?, &needles);
            let executable = metadata.permissions().mode() & 0o100 != 0;
            tar.append_data(
                &mut header(tar::EntryType::Regular, executable, metadata.len(), mtime),
                &file.path,
                &mut scanner,
            )?;
            let seen = scanner.seen;
            if seen.bytes != metadata.len() {
                return Err(io::Error::other(format!(
                    "{} changed while it was being packed",
                    file.path
                )));
            }
            let mode = match file.replace {
                Replace::As(mode) => Some(mode),
                Replace::InText | Replace::Always if !seen.nul => Some(FileMode::Text),
                Replace::Always if seen.prefix => Some(FileMode::Binary),
                _ => None,
            };
            let found = seen
                .prefix
                .then_some(placeholder.as_str())
                .or(seen.legacy.then_some(LEGACY_PLACEHOLDER));
            (entry.file_mode, entry.prefix_placeholder) =
                mode.zip(found.map(str::to_owned)).unzip();
            (entry.sha256, entry.size_in_bytes) = (hex::encode(seen.digest.finalize()), seen.bytes);
            entry.keeps_prefix = seen.prefix && mode.is_none() && file.replace != Replace::Never;
            entry.leaks_build_path = seen.scratch;
        }
        packed.push(entry);
    }
    tar.finish()?;
    describe_link_targets(prefix, &mut packed)?;
    Ok(packed)
}

/// A link is listed with its target's hash and size; one that dangles, as an empty file.
fn describe_link_targets(prefix: &Path, packed: &mut [PackedFile]) -> io::Result<()> {
    let root = fs_err::canonicalize(prefix)?;
    let files = packed.iter().filter(|file| !file.is_link());
    let mut known: HashMap<_, _> = files
        .map(|file| {
            (
                root.join(&file.path),
                (file.sha256.clone(), file.size_in_bytes),
            )
        })
        .collect();
    for link in packed.iter_mut().filter(|file| file.is_link()) {
        let Some(target) = root
            .join(&link.path)
            .canonicalize()
            .ok()
            .filter(|target| target.starts_with(&root) && target.is_file())
        else {
            continue;
        };
        if !known.contains_key(&target) {
            known.insert(
                target.clone(),
                (crate::sha256_of(&target)?, fs_err::metadata(&target)?.len()),
            );
        }
        (link.sha256, link.size_in_bytes) = known[&target].clone();
    }
    Ok(())
}
