//! The tar stream of a package's files.

use std::io::{self, Read, Write};
use std::path::Path;

use repack_digest::sha256_of_bytes;
use serde_json::json;
use tar::{EntryType, Header};

use crate::compression::Compression;
use crate::paths::{Content, PayloadFile};
use crate::scan::{Scan, Scanner};

/// Room for a tar header, a long name and padding.
pub(crate) const ENTRY_OVERHEAD: u64 = 2048;

/// The files of a package, and how to pack them.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    /// The folder that holds the files.
    pub root: &'a Path,
    /// The one that scanned them.
    pub scanner: &'a Scanner,
    /// Sorted by path.
    pub files: &'a [PayloadFile<'a>],
    pub compression: Compression,
    /// The date of every entry, in Unix seconds.
    pub mtime: u64,
}

pub(crate) fn header(kind: EntryType, is_executable: bool, size: u64, mtime: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if is_executable { 0o775 } else { 0o664 });
    header.set_size(size);
    header.set_mtime(mtime);
    header.set_uid(0);
    header.set_gid(0);
    header
}

impl Payload<'_> {
    /// A bound on the size of the tar stream.
    pub fn size(&self) -> u64 {
        let size_of = |file: &PayloadFile| match file.content {
            Content::File(scan) => scan.size,
            Content::Link(target) => target.as_os_str().len() as u64,
        };
        self.files
            .iter()
            .map(|file| size_of(file) + ENTRY_OVERHEAD)
            .sum::<u64>()
            + ENTRY_OVERHEAD
    }

    /// A digest of all that decides the compressed bytes, except the date.
    pub fn fingerprint(&self) -> String {
        let files = self.files.iter().map(|file| match file.content {
            Content::File(scan) => json!([file.path, scan.sha256, scan.is_executable]),
            Content::Link(target) => json!([file.path, target.as_os_str().as_encoded_bytes()]),
        });
        let everything = json!([
            env!("CARGO_PKG_VERSION"),
            zstd::zstd_safe::version_number(),
            self.compression,
            Vec::from_iter(files),
        ]);
        sha256_of_bytes(everything.to_string())
    }

    pub(crate) fn write_tar(&self, output: impl Write) -> io::Result<()> {
        let mut tar = tar::Builder::new(output);
        for file in self.files {
            match file.content {
                Content::File(scan) => self.append_file(&mut tar, file.path, scan)?,
                Content::Link(target) => {
                    tar.append_link(
                        &mut header(EntryType::Symlink, true, 0, self.mtime),
                        file.path,
                        target,
                    )?;
                }
            }
        }
        tar.finish()
    }

    fn append_file(
        &self,
        tar: &mut tar::Builder<impl Write>,
        path: &str,
        scan: &Scan,
    ) -> io::Result<()> {
        let file = fs_err::File::open(self.root.join(path))?;
        let mut header = header(
            EntryType::Regular,
            scan.is_executable,
            scan.size,
            self.mtime,
        );
        let contents = (&file).take(scan.size);
        if scan.found.prefix {
            tar.append_data(&mut header, path, self.scanner.reader(contents))?;
        } else {
            tar.append_data(
                &mut header,
                path,
                io::BufReader::with_capacity(1 << 18, contents),
            )?;
        }
        // The listed hash is from the scan, and a daemon that a script left may have written since.
        let now = file.metadata()?;
        if now.len() != scan.size || now.modified()? != scan.modified {
            return Err(io::Error::other(format!(
                "{path} changed while it was being packed"
            )));
        }
        Ok(())
    }
}
