//! The one edit that repack makes to a binary: its search path.

use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use object::read::ReadCache;
use object::{Object, ObjectSection, SectionKind};
use sha2::{Digest, Sha256};

use crate::layout::{expand_origin, folder_of, relative_path};
use crate::system::is_provided;
use crate::{Binary, Format};

/// Why a file could not be relocated.
#[derive(Debug, thiserror::Error)]
pub enum RelocateError {
    /// patchelf failed.
    #[error("patchelf failed: {0}")]
    Patchelf(String),
    /// The rewritten file is not what was asked for.
    #[error("the rewritten file is unsound: {0}")]
    Unsound(String),
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Where a file lies, and what its recipe asks of its search path.
pub struct RelocationRequest<'a> {
    /// The file, relative to the prefix.
    pub path: &'a str,
    /// The prefix as it is written in the binaries.
    pub build_prefix: &'a Path,
    /// The folders to add for a file that may need them, relative to the prefix.
    pub rpaths: &'a [String],
    /// Whether an entry that points outside the prefix may stay.
    pub keep: &'a dyn Fn(&str) -> bool,
    /// Whether the prefix holds a path, which is given relative to it.
    pub exists: &'a dyn Fn(&str) -> bool,
}

/// A new search path for one file.
#[derive(Debug, Clone)]
pub struct Relocation<'a> {
    binary: &'a Binary,
    /// The DT_RPATH to write.
    pub search_path: String,
}

impl<'a> Relocation<'a> {
    /// `None` if the file needs no change.
    ///
    /// `$ORIGIN` entries and those that `keep` accepts stay, entries inside the prefix become
    /// relative, and the rest go. `rpaths` are added for a file that may need them.
    pub fn plan(binary: &'a Binary, request: &RelocationRequest) -> Option<Self> {
        let folder = folder_of(request.path);
        let from_origin = |target: &str| match relative_path(folder, target).as_str() {
            "." => "$ORIGIN".to_owned(),
            relative => format!("$ORIGIN/{relative}"),
        };
        let portable = |entry: &str| match Path::new(entry).strip_prefix(request.build_prefix) {
            Ok(inside) => Some(from_origin(&inside.to_string_lossy())),
            Err(_) => (expand_origin(entry, folder).is_some() || (request.keep)(entry))
                .then(|| entry.to_owned()),
        };
        let place = |entry: &str| {
            expand_origin(entry, folder)
                .and_then(|place| crate::Contents::default().resolve(&place))
        };
        let mut entries: Vec<String> = Vec::new();
        let add = |entries: &mut Vec<String>, entry: String| {
            if !entries.iter().any(|known| {
                *known == entry || place(known).is_some_and(|known| Some(known) == place(&entry))
            }) {
                entries.push(entry);
            }
        };
        let old = binary.search_path();
        let is_clean = old
            .iter()
            .all(|entry| portable(entry).as_deref() == Some(entry));
        old.iter()
            .filter_map(|entry| portable(entry))
            .for_each(|entry| add(&mut entries, entry));
        let kept = entries.len();
        let is_in = |folder: &str, needed: &str| {
            (request.exists)(&Path::new(folder).join(needed).to_string_lossy())
        };
        let unfound: Vec<_> = binary
            .needed
            .iter()
            .filter(|needed| {
                !is_provided(needed)
                    && !entries
                        .iter()
                        .filter_map(|entry| place(entry))
                        .any(|folder| is_in(&folder, needed))
            })
            .collect();
        if unfound.iter().any(|needed| is_in(folder, needed)) {
            add(&mut entries, from_origin(folder));
        }
        if binary.opens_libraries || unfound.iter().any(|needed| !is_in(folder, needed)) {
            request
                .rpaths
                .iter()
                .for_each(|rpath| add(&mut entries, from_origin(rpath)));
        }
        (binary.format == Format::Elf && !(is_clean && entries.len() == kept)).then(|| Self {
            binary,
            search_path: entries.join(":"),
        })
    }

    /// Whether the new path does not fit where the old one is.
    pub fn needs_patchelf(&self) -> bool {
        self.binary.search_path_slot.as_ref().is_none_or(|slot| {
            slot.capacity < self.search_path.len() || self.search_path.is_empty()
        })
    }

    /// Rewrites `file`, reads it again and checks that nothing else changed. Returns its new facts.
    ///
    /// Where [`Self::needs_patchelf`], `patchelf` gets that program's options, and must run it on `file`.
    pub fn apply(
        &self,
        file: &Path,
        patchelf: impl FnOnce(&[&str]) -> Result<(), RelocateError>,
    ) -> Result<Binary, RelocateError> {
        let before = code_digest(file)?;
        let metadata = fs_err::metadata(file)?;
        // Other names of this file belong to the sources, the package cache or another output.
        if metadata.nlink() > 1 {
            let own = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
            fs_err::copy(file, &own)?;
            own.persist(file).map_err(|error| error.error)?;
        }
        fs_err::set_permissions(file, PermissionsExt::from_mode(metadata.mode() | 0o200))?;
        match self
            .binary
            .search_path_slot
            .as_ref()
            .filter(|_| !self.needs_patchelf())
        {
            Some(slot) => {
                let mut text = self.search_path.clone().into_bytes();
                text.resize(slot.capacity, 0);
                let open = fs_err::OpenOptions::new().write(true).open(file)?;
                open.file().write_all_at(&text, slot.text_offset)?;
                open.file()
                    .write_all_at(&[object::elf::DT_RPATH.0 as u8], slot.tag_offset)?;
            }
            None if self.search_path.is_empty() => patchelf(&["--remove-rpath"])?,
            None => patchelf(&["--force-rpath", "--set-rpath", &self.search_path])?,
        }
        let unsound = |cause: &str| RelocateError::Unsound(cause.to_owned());
        let after = Binary::read(file)
            .map_err(|error| unsound(&error.to_string()))?
            .ok_or_else(|| unsound("it is no longer a binary"))?;
        let identity = |binary: &Binary| {
            (
                binary.soname.clone(),
                binary.needed.clone(),
                binary.versions.clone(),
                binary.gpu_targets.clone(),
            )
        };
        if let Some(fault) = after
            .segment_faults()
            .first()
            .filter(|_| self.binary.segment_faults().is_empty())
        {
            Err(unsound(&fault.to_string()))
        } else if after.search_path().join(":") != self.search_path
            || identity(&after) != identity(self.binary)
        {
            Err(unsound("its dynamic section is not the one asked for"))
        } else if code_digest(file)? != before {
            Err(unsound("its code or data changed"))
        } else {
            Ok(after)
        }
    }
}

/// A digest of an ELF file's code and data and their addresses, which relocation must not change.
pub fn code_digest(path: &Path) -> io::Result<[u8; 32]> {
    let (mut file, cache) = (
        fs_err::File::open(path)?,
        ReadCache::new(fs_err::File::open(path)?),
    );
    let parsed = object::File::parse(&cache).map_err(io::Error::other)?;
    let kinds = [
        SectionKind::Text,
        SectionKind::Data,
        SectionKind::ReadOnlyData,
        SectionKind::ReadOnlyString,
        SectionKind::Tls,
    ];
    let mut sections: Vec<_> = parsed
        .sections()
        .filter(|section| kinds.contains(&section.kind()) && section.name() != Ok(".interp"))
        .collect();
    sections.sort_by_key(ObjectSection::address);
    let (mut digest, mut chunk) = (Sha256::new(), Vec::new());
    for (address, (offset, size)) in sections
        .iter()
        .filter_map(|section| Some((section.address(), section.file_range()?)))
    {
        digest.update(address.to_le_bytes());
        file.seek(io::SeekFrom::Start(offset))?;
        let mut rest = (&mut file).take(size);
        while (&mut rest).take(1 << 20).read_to_end(&mut chunk)? > 0 {
            digest.update(&chunk);
            chunk.clear();
        }
    }
    Ok(digest.finalize().into())
}
