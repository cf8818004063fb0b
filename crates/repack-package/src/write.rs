//! The `.conda` container: the payload first, then the `info/` that describes it.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::output::Output;
use crate::payload::{self, FileMode, PackedFile, PayloadFile};
use crate::{Compression, Error, Provenance, provenance, sbom};

/// Room for a tar header, a long name and padding.
const ENTRY_OVERHEAD: u64 = 2048;

/// A file under `info/`.
#[derive(Debug, Clone)]
pub struct InfoFile {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Whether it can be run.
    pub executable: bool,
}

impl InfoFile {
    /// A file that cannot be run.
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            bytes: bytes.into(),
            executable: false,
        }
    }

    /// Indented JSON.
    pub fn json(value: &impl serde::Serialize) -> io::Result<Self> {
        Ok(Self::new(serde_json::to_vec_pretty(value)?))
    }
}

/// The files of a package, and how to pack them.
#[derive(Debug, Clone, Copy)]
pub struct Payload<'a> {
    /// It must lie directly in the build's scratch folder.
    pub prefix: &'a Path,
    /// Sorted by path.
    pub files: &'a [PayloadFile],
    /// How hard to compress.
    pub compression: Compression,
    /// The date of every entry, in Unix seconds.
    pub mtime: u64,
}

/// A package whose payload has been written and whose `info/` has not.
pub struct Writer {
    zip: zip::ZipWriter<BufWriter<Output>>,
    stem: String,
    mtime: u64,
    /// What went into the payload, in order.
    pub files: Vec<PackedFile>,
}

fn member() -> SimpleFileOptions {
    SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .last_modified_time(zip::DateTime::default())
}

impl Writer {
    /// Creates `path` and streams the payload into it.
    pub fn start(
        path: &Path,
        payload: &Payload,
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<Self, Error> {
        let (mut writer, total) = Self::create(path, payload)?;
        let counted = Counted {
            inner: payload.compression.encoder(&mut writer.zip, total)?,
            done: 0,
            total,
            progress,
        };
        let mut buffered = BufWriter::with_capacity(1 << 20, counted);
        writer.files = payload::write(&mut buffered, payload.prefix, payload.files, payload.mtime)?;
        buffered
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .inner
            .finish()?;
        Ok(writer)
    }

    /// Like [`Writer::start`], with the compressed payload of `earlier`, a package of the same
    /// [`Payload::shape`]. Fails if any file differs.
    pub fn start_from(path: &Path, payload: &Payload, earlier: &Path) -> Result<Self, Error> {
        let (mut writer, _) = Self::create(path, payload)?;
        writer.files = payload.copy_from(earlier, &mut writer.zip)?;
        Ok(writer)
    }

    /// A package with its payload member begun, and a bound on that member's uncompressed size.
    fn create(path: &Path, payload: &Payload) -> Result<(Self, u64), Error> {
        let stem = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let sizes = payload.files.iter().map(|file| {
            Ok(fs_err::symlink_metadata(payload.prefix.join(&file.path))?.len() + ENTRY_OVERHEAD)
        });
        let total = sizes.sum::<io::Result<u64>>()? + ENTRY_OVERHEAD;
        let mut zip = zip::ZipWriter::new(BufWriter::with_capacity(1 << 20, Output::create(path)?));
        zip.start_file("metadata.json", member())?;
        zip.write_all(br#"{"conda_pkg_format_version": 2}"#)?;
        // The header comes first, so ZIP64 is used whenever the payload might not compress below 4 GiB.
        zip.start_file(
            format!("pkg-{stem}.tar.zst"),
            member().large_file(total + total / 128 >= u64::from(u32::MAX)),
        )?;
        Ok((
            Self {
                zip,
                stem,
                mtime: payload.mtime,
                files: Vec::new(),
            },
            total,
        ))
    }

    /// Adds `info`, keyed by path under `info/`, with the file lists and the provenance, and closes the package.
    pub fn finish(
        mut self,
        index: &serde_json::Value,
        provenance: &Provenance,
        mut info: BTreeMap<String, InfoFile>,
    ) -> Result<(), Error> {
        info.insert("index.json".into(), InfoFile::json(index)?);
        info.insert(provenance::PATH.into(), InfoFile::json(provenance)?);
        info.insert(
            sbom::PATH.into(),
            InfoFile::json(&sbom::describe(index, provenance, &self.files))?,
        );
        info.insert(
            "paths.json".into(),
            InfoFile::json(&json!({ "paths": self.files, "paths_version": 1 }))?,
        );
        info.insert(
            "files".into(),
            InfoFile::new(
                self.files
                    .iter()
                    .flat_map(|file| [&file.path, "\n"])
                    .collect::<String>(),
            ),
        );
        let has_prefix: String = self.files.iter().filter_map(has_prefix_line).collect();
        info.extend(
            (!has_prefix.is_empty()).then(|| ("has_prefix".into(), InfoFile::new(has_prefix))),
        );

        self.zip
            .start_file(format!("info-{}.tar.zst", self.stem), member())?;
        let total = info
            .values()
            .map(|file| file.bytes.len() as u64 + ENTRY_OVERHEAD)
            .sum();
        let mut tar = tar::Builder::new(Compression::Default.encoder(&mut self.zip, total)?);
        for (path, file) in &info {
            let mut header = payload::header(
                tar::EntryType::Regular,
                file.executable,
                file.bytes.len() as u64,
                self.mtime,
            );
            tar.append_data(&mut header, format!("info/{path}"), file.bytes.as_slice())?;
        }
        tar.into_inner()?.finish()?;
        Ok(self
            .zip
            .finish()?
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .close()?)
    }
}

fn has_prefix_line(file: &PackedFile) -> Option<String> {
    let mode = if file.file_mode? == FileMode::Text {
        "text"
    } else {
        "binary"
    };
    let path = if file.path.contains(' ') {
        format!("\"{}\"", file.path)
    } else {
        file.path.clone()
    };
    Some(format!(
        "{} {mode} {path}\n",
        file.prefix_placeholder.as_ref()?
    ))
}

struct Counted<'a, W> {
    inner: W,
    done: u64,
    total: u64,
    progress: &'a dyn Fn(u64, Option<u64>),
}

impl<W: Write> Write for Counted<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.inner.write(bytes)?;
        self.done += length as u64;
        (self.progress)(self.done, Some(self.total));
        Ok(length)
    }

    /// A flush would end a zstd block early.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
