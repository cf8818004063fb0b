//! Reading the metadata and the digests of `.conda` and `.tar.bz2` packages.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use rattler_conda_types::package::IndexJson;
use serde::de::DeserializeOwned;

use crate::decoder::with_decoder;
use crate::error::Error;
use crate::info_file::{InfoFile, InfoFiles};
use crate::json::{MAX_METADATA_BYTES, parse_metadata, too_much_metadata};
use crate::paths::{self, ListedFile};
use crate::provenance::{self, Provenance};
use crate::sbom;

/// Far more than any vendor ships; it bounds the work that a hostile upload can cause.
pub(crate) const MAX_PAYLOAD_BYTES: u64 = 256 << 30;
/// A `.conda` whose `info` expands past this is not read through.
const MAX_INFO_ARCHIVE_BYTES: u64 = 2 << 30;

/// Under `info/`, in a stack's own package.
pub const STACK_LOCK_FILE: &str = "repack/pylock.toml";

const BUFFER_BYTES: usize = 1 << 16;

pub(crate) type Conda = zip::ZipArchive<Box<dyn Input>>;
pub(crate) type Entry<'a, 'b> = tar::Entry<'a, repack_tar::LimitedReader<'b>>;

pub(crate) trait Input: BufRead + Seek {}

impl<T: BufRead + Seek> Input for T {}

/// A zip is read by many seeks, each of which would empty a buffer. So a small file is read whole.
fn open(path: &Path) -> io::Result<Box<dyn Input>> {
    let mut file = fs_err::File::open(path)?;
    let size = file.metadata()?.len();
    if size > BUFFER_BYTES as u64 {
        return Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, file)));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes)?;
    Ok(Box::new(io::Cursor::new(bytes)))
}

pub(crate) fn is_tar_bz2(path: &Path) -> bool {
    path.to_string_lossy().ends_with(".tar.bz2")
}

pub(crate) fn open_conda(path: &Path) -> Result<Conda, Error> {
    Ok(zip::ZipArchive::new(open(path)?)?)
}

/// The position of the `info-` or the `pkg-` member.
fn member_index(zip: &Conda, kind: &str) -> Result<usize, Error> {
    let is_wanted = |name: &str| name.starts_with(kind) && name.ends_with(".tar.zst");
    let found = zip
        .file_names()
        .position(|name| name.is_ok_and(|name| is_wanted(&name)));
    found.ok_or_else(|| Error::Invalid(format!("it has no {kind}*.tar.zst")))
}

pub(crate) fn payload_member(
    zip: &mut Conda,
) -> Result<zip::read::ZipFile<'_, Box<dyn Input>>, Error> {
    Ok(zip.by_index(member_index(zip, "pkg-")?)?)
}

/// The date of a `.conda`'s files in Unix seconds, if it has any. A reused payload is older than its package.
pub fn payload_date(package: &Path) -> Result<Option<u64>, Error> {
    let mut zip = open_conda(package)?;
    let mut tar =
        tar::Archive::new(zstd::Decoder::new(payload_member(&mut zip)?)?.take(MAX_METADATA_BYTES));
    let first = tar.entries()?.next().transpose()?;
    Ok(first.map(|entry| entry.header().mtime()).transpose()?)
}

/// `None` for a package that another tool built.
pub fn read_sbom(package: &Path) -> Result<Option<serde_json::Value>, Error> {
    let mut found = None;
    each_entry(package, false, |name, entry| {
        if name.strip_prefix("info/") == Some(sbom::PATH) {
            let parsed = serde_json::from_reader(BufReader::new(entry.take(MAX_METADATA_BYTES)));
            found = Some(parsed.map_err(|error| Error::Invalid(format!("{name}: {error}")))?);
        }
        Ok(())
    })?;
    Ok(found)
}

/// The paths in `info/files`, for the oldest packages, which have no `paths.json`.
pub fn read_file_list(package: &Path) -> Result<Vec<String>, Error> {
    let mut list = Vec::new();
    each_entry(package, false, |name, entry| {
        if name == "info/files" {
            list.clear();
            entry.take(MAX_METADATA_BYTES).read_to_end(&mut list)?;
        }
        Ok(())
    })?;
    Ok(String::from_utf8_lossy(&list)
        .lines()
        .map(str::to_owned)
        .collect())
}

/// Everything under the `info/` of a package that repack made.
pub fn info_files(package: &Path) -> Result<InfoFiles, Error> {
    let mut files = InfoFiles::new();
    each_entry(package, false, |name, entry| {
        let mut file = InfoFile::new([]);
        file.executable = entry.header().mode()? & 0o100 != 0;
        entry.read_to_end(&mut file.bytes)?;
        files.extend(
            name.strip_prefix("info/")
                .map(|name| (name.to_owned(), file)),
        );
        Ok(())
    })?;
    Ok(files)
}

/// One file of the payload. Empty if there is none of that name.
pub fn payload_file(package: &Path, wanted: &str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    each_entry(package, true, |name, entry| {
        if name == wanted {
            entry.take(MAX_INFO_ARCHIVE_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(())
    })?;
    Ok(bytes)
}

/// Calls `visit` for each entry of the package's `info` archive and, with `payload`, of its files.
pub(crate) fn each_entry(
    path: &Path,
    payload: bool,
    mut visit: impl FnMut(&str, &mut Entry) -> Result<(), Error>,
) -> Result<(), Error> {
    if is_tar_bz2(path) {
        let decoder = bzip2::bufread::MultiBzDecoder::new(open(path)?);
        return walk(decoder.take(MAX_PAYLOAD_BYTES), &mut visit);
    }
    let mut zip = open_conda(path)?;
    let info_index = member_index(&zip, "info-")?;
    let payload_index = member_index(&zip, "pkg-")?;
    // rattler unpacks every such member, so a third would be installed unchecked.
    let names = zip.file_names().flatten();
    if names.filter(|name| name.ends_with(".tar.zst")).count() > 2 {
        return Err(Error::Invalid("it has more than two *.tar.zst".into()));
    }
    let members = [
        (info_index, MAX_INFO_ARCHIVE_BYTES),
        (payload_index, MAX_PAYLOAD_BYTES),
    ];
    for (index, limit) in members.into_iter().take(1 + usize::from(payload)) {
        let member = zip.by_index(index)?;
        let size = member.compressed_size();
        with_decoder(member, size, |archive| {
            walk(archive.take(limit), &mut visit)
        })?;
    }
    Ok(())
}

fn walk(
    mut input: impl Read,
    visit: &mut impl FnMut(&str, &mut Entry) -> Result<(), Error>,
) -> Result<(), Error> {
    let walked = repack_tar::each_entry(&mut input, |entry| {
        let name = String::from_utf8_lossy(&entry.path_bytes())
            .trim_start_matches("./")
            .to_owned();
        if !entry.header().entry_type().is_pax_global_extensions() {
            visit(&name, entry)?;
        }
        io::copy(entry, &mut io::sink())?;
        Ok(())
    });
    match walked {
        Err(Error::Io(error)) => return Err(damage_or_disk(error)),
        other => other?,
    }
    // The checksums come after the last entry.
    io::copy(&mut input, &mut io::sink()).map_err(damage_or_disk)?;
    Ok(())
}

/// Decoders and parsers report bad bytes as I/O errors too, but only of a few kinds.
///
/// An index remembers what is wrong with a package, so a fault of this machine must not pass for one.
fn damage_or_disk(error: io::Error) -> Error {
    use io::ErrorKind::{InvalidData, InvalidFilename, InvalidInput, Other, UnexpectedEof};
    match error.kind() {
        InvalidData | InvalidFilename | InvalidInput | Other | UnexpectedEof => {
            Error::Invalid(format!("it is truncated or damaged ({error})"))
        }
        _ => Error::Io(error),
    }
}

/// Files from a package's `info/`.
#[derive(Debug, Clone, Default)]
pub struct Info {
    files: BTreeMap<String, Vec<u8>>,
    bytes: u64,
}

impl Info {
    /// Reads the JSON files and a stack's lock file, which hold all of the metadata.
    pub fn read(package: &Path) -> Result<Self, Error> {
        let mut info = Self::default();
        each_entry(package, false, |name, entry| info.keep(name, entry))?;
        Ok(info)
    }

    pub(crate) fn keep(
        &mut self,
        name: &str,
        entry: &mut tar::Entry<impl Read>,
    ) -> Result<(), Error> {
        let is_metadata = |name: &&str| {
            [provenance::PATH, STACK_LOCK_FILE].contains(name)
                || (name.ends_with(".json") && !name.contains('/'))
        };
        let Some(name) = name.strip_prefix("info/").filter(is_metadata) else {
            return Ok(());
        };
        self.insert(name, entry.size(), entry)
    }

    pub(crate) fn insert(
        &mut self,
        name: &str,
        size: u64,
        mut contents: impl Read,
    ) -> Result<(), Error> {
        // An empty file costs memory too.
        let cost = size.saturating_add(name.len() as u64 + 128);
        self.bytes = self.bytes.saturating_add(cost);
        if self.bytes > MAX_METADATA_BYTES {
            return Err(too_much_metadata());
        }
        let mut bytes = Vec::with_capacity(size as usize);
        contents.read_to_end(&mut bytes)?;
        // Installers differ in which of two they keep.
        if self.files.get(name).is_some_and(|first| *first != bytes) {
            return Err(Error::Invalid(format!("it has two different info/{name}")));
        }
        self.files.insert(name.to_owned(), bytes);
        Ok(())
    }

    /// The file `name` under `info/`, if the package has it.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let text = self.files.get(name);
        text.map(|text| parse_metadata(name, text)).transpose()
    }

    pub fn stack_lock_file(&self) -> Option<&str> {
        std::str::from_utf8(self.files.get(STACK_LOCK_FILE)?).ok()
    }

    /// `index.json`, which every package has.
    pub fn index(&self) -> Result<IndexJson, Error> {
        self.json("index.json")?
            .ok_or_else(|| Error::Invalid("it has no info/index.json".into()))
    }

    /// `None` for the oldest packages, which have only `info/files`.
    pub fn paths(&self) -> Result<Option<Vec<ListedFile>>, Error> {
        let text = self.files.get(paths::NAME);
        text.map(|text| ListedFile::parse_all(text)).transpose()
    }

    /// `None` for a package that another tool built.
    pub fn provenance(&self) -> Result<Option<Provenance>, Error> {
        match self.json::<Provenance>(provenance::PATH)? {
            Some(record) if record.format > Provenance::FORMAT => Err(Error::Invalid(
                "its provenance is in a newer format; upgrade repack".into(),
            )),
            record => Ok(record),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::payload::header;

    #[test]
    fn only_bad_bytes_are_blamed_on_the_package() {
        let mut tar = tar::Builder::new(Vec::new());
        let mut header = header(tar::EntryType::Regular, false, 1, 0);
        tar.append_data(&mut header, "a", &b"x"[..]).unwrap();
        let whole = tar.into_inner().unwrap();

        let cut = walk(&whole[..100], &mut |_, _| Ok(()));
        assert!(matches!(cut, Err(Error::Invalid(_))), "{cut:?}");
        for kind in [
            io::ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied,
            io::ErrorKind::ReadOnlyFilesystem,
            io::ErrorKind::StorageFull,
        ] {
            let failed = walk(&whole[..], &mut |_, _| Err(Error::Io(kind.into())));
            assert!(matches!(failed, Err(Error::Io(_))), "{failed:?}");
        }
    }
}
