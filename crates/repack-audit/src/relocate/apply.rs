//! Writing a planned search path into its file, and checking the result.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use repack_elf::{Fingerprint, Tolerance};

use super::plan::Relocation;
use crate::facts::{Binary, SearchPathSlot};

/// Why a file could not be relocated.
#[derive(Debug, thiserror::Error)]
pub enum RelocateError {
    #[error("patchelf failed: {0}")]
    Patchelf(String),
    /// The rewritten file is not what was asked for.
    #[error("the rewritten file is unsound: {0}")]
    Unsound(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A file after its relocation.
pub struct Relocated {
    pub binary: Binary,
    /// Whether the data after its image now starts at another offset.
    pub moved_appended_data: bool,
}

fn unsound(cause: impl ToString) -> RelocateError {
    RelocateError::Unsound(cause.to_string())
}

fn fingerprint(file: &Path) -> Result<Fingerprint, RelocateError> {
    Fingerprint::of(file, &Tolerance::for_relocation()).map_err(unsound)
}

impl Relocation<'_> {
    /// Rewrites `file`, reads it again and checks that nothing else changed.
    ///
    /// Where [`Self::needs_patchelf`], `patchelf` gets that program's options, and must run it on `file`.
    pub fn apply(
        &self,
        file: &Path,
        patchelf: impl FnOnce(&[&str]) -> Result<(), RelocateError>,
    ) -> Result<Relocated, RelocateError> {
        let before = fingerprint(file)?;
        make_safe_to_write(file)?;
        if let Some(slot) = self.fitting_slot() {
            self.write_in_place(file, slot)?;
        } else if before.has_appended_data {
            // patchelf would add its tables after the data, where programs no longer find it.
            let appended = cut_off(file, before.image_end)?;
            patchelf(&self.patchelf_options())?;
            put_back(file, appended)?;
        } else {
            patchelf(&self.patchelf_options())?;
        }
        let binary = self.read_back(file)?;
        let after = fingerprint(file)?;
        if let Some(part) = before.difference(&after) {
            return Err(unsound(format!("its {} changed", part.name())));
        }
        Ok(Relocated {
            binary,
            moved_appended_data: after.has_appended_data && after.image_end != before.image_end,
        })
    }

    fn patchelf_options(&self) -> Vec<&str> {
        if self.search_path.is_empty() {
            vec!["--remove-rpath"]
        } else {
            vec!["--force-rpath", "--set-rpath", &self.search_path]
        }
    }

    /// Overwrites the old path, and makes its entry a DT_RPATH, whose tag differs from DT_RUNPATH's in one byte.
    fn write_in_place(&self, file: &Path, slot: &SearchPathSlot) -> io::Result<()> {
        let mut text = self.search_path.clone().into_bytes();
        text.resize(slot.capacity, 0);
        let tag = object::elf::DT_RPATH.0 as u8;
        let open = fs_err::OpenOptions::new().write(true).open(file)?;
        open.file().write_all_at(&text, slot.text_offset)?;
        open.file().write_all_at(&[tag], slot.tag_offset)
    }

    /// The new facts, provided that they differ from the old only in the search path.
    fn read_back(&self, file: &Path) -> Result<Binary, RelocateError> {
        let before = self.binary;
        let Some(after) = Binary::read(file).map_err(unsound)? else {
            return Err(unsound("it is no longer a binary"));
        };
        if before.is_sound()
            && let Some(fault) = after.segment_faults().first()
        {
            return Err(unsound(fault));
        }
        let is_as_planned = after.search_path().join(":") == self.search_path
            && after.soname == before.soname
            && after.needed == before.needed
            && after.versions == before.versions
            && after.gpu_targets == before.gpu_targets;
        if !is_as_planned {
            return Err(unsound("its dynamic section is not the one asked for"));
        }
        Ok(after)
    }
}

/// Moves the bytes from `offset` on into a temporary file.
fn cut_off(file: &Path, offset: u64) -> io::Result<File> {
    let mut rest = tempfile::tempfile_in(file.parent().unwrap_or(file))?;
    let mut open = fs_err::OpenOptions::new()
        .read(true)
        .write(true)
        .open(file)?;
    open.seek(io::SeekFrom::Start(offset))?;
    io::copy(&mut open, &mut rest)?;
    open.set_len(offset)?;
    rest.rewind()?;
    Ok(rest)
}

/// Writes `appended` right after the image, in place of any padding.
fn put_back(file: &Path, mut appended: File) -> Result<(), RelocateError> {
    let image_end = fingerprint(file)?.image_end;
    let mut open = fs_err::OpenOptions::new().append(true).open(file)?;
    open.set_len(image_end)?;
    io::copy(&mut appended, &mut open)?;
    Ok(())
}

/// Other names of this file belong to the sources, the package cache or another output, so it gets its own bytes.
fn make_safe_to_write(file: &Path) -> io::Result<()> {
    let metadata = fs_err::metadata(file)?;
    if metadata.nlink() > 1 {
        let copy = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
        fs_err::copy(file, &copy)?;
        copy.persist(file).map_err(|error| error.error)?;
    }
    fs_err::set_permissions(file, PermissionsExt::from_mode(metadata.mode() | 0o200))
}
