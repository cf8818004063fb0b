//! Reading the metadata and the digests of `.conda` and `.tar.bz2` packages.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::Path;

use rattler_conda_types::package::IndexJson;
use serde::de::DeserializeOwned;

use crate::error::Error;
use crate::provenance::{self, Provenance};

/// Far more than any vendor ships; it bounds the work that a hostile upload can cause.
pub(crate) const MAX_PAYLOAD_BYTES: u64 = 256 << 30;
const MAX_INFO_BYTES: u64 = 128 << 20;
/// A `.conda` whose `info` expands past this is not read through.
const MAX_INFO_ARCHIVE_BYTES: u64 = 2 << 30;

/// Calls `visit` for each entry of the package's `info` archive and, with `payload`, of its files.
pub(crate) fn each_entry(
    path: &Path,
    payload: bool,
    mut visit: impl FnMut(&str, &mut tar::Entry<repack_tar::Rationed>) -> Result<(), Error>,
) -> Result<(), Error> {
    let damaged =
        |error: io::Error| Error::Invalid(format!("it is truncated or damaged ({error})"));
    let mut walk = |input: &mut dyn Read| {
        let walked = repack_tar::each_entry(input, |entry| {
            let name = String::from_utf8_lossy(&entry.path_bytes())
                .trim_start_matches("./")
                .to_owned();
            visit(&name, entry)?;
            Ok(io::copy(entry, &mut io::sink()).map(drop)?)
        });
        walked.map_err(|error| match error {
            Error::Io(error) if error.kind() != io::ErrorKind::StorageFull => damaged(error),
            other => other,
        })?;
        // The checksums come after the last entry.
        io::copy(input, &mut io::sink()).map(drop).map_err(damaged)
    };
    let file = BufReader::with_capacity(1 << 16, fs_err::File::open(path)?);
    if path.to_string_lossy().ends_with(".tar.bz2") {
        return walk(&mut bzip2::bufread::MultiBzDecoder::new(file).take(MAX_PAYLOAD_BYTES));
    }
    let mut zip = zip::ZipArchive::new(file)?;
    for kind in ["info-", "pkg-"] {
        let found = zip.file_names().position(|name| {
            name.is_ok_and(|name| name.starts_with(kind) && name.ends_with(".tar.zst"))
        });
        let member = found.ok_or_else(|| Error::Invalid(format!("it has no {kind}*.tar.zst")))?;
        if kind == "info-" || payload {
            let limit = if kind == "info-" {
                MAX_INFO_ARCHIVE_BYTES
            } else {
                MAX_PAYLOAD_BYTES
            };
            walk(&mut zstd::Decoder::new(zip.by_index(member)?)?.take(limit))?;
        }
    }
    Ok(())
}

/// Files from a package's `info/`.
#[derive(Debug, Clone, Default)]
pub struct Info {
    files: BTreeMap<String, Vec<u8>>,
    bytes: u64,
}

impl Info {
    /// Reads the JSON files, which hold all of the metadata.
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
            *name == provenance::PATH || (name.ends_with(".json") && !name.contains('/'))
        };
        let Some(name) = name.strip_prefix("info/").filter(is_metadata) else {
            return Ok(());
        };
        self.bytes = self.bytes.saturating_add(entry.size());
        if self.bytes > MAX_INFO_BYTES {
            return Err(Error::Invalid(
                "its metadata is over the limit of 128 MiB".into(),
            ));
        }
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes)?;
        self.files.insert(name.to_owned(), bytes);
        Ok(())
    }

    /// The file `name` under `info/`, if the package has it.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let parse = |bytes: &Vec<u8>| {
            serde_json::from_slice(bytes)
                .map_err(|error| Error::Invalid(format!("its info/{name} is invalid: {error}")))
        };
        self.files.get(name).map(parse).transpose()
    }

    /// `index.json`, which every package has.
    pub fn index(&self) -> Result<IndexJson, Error> {
        self.json("index.json")?
            .ok_or_else(|| Error::Invalid("it has no info/index.json".into()))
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
