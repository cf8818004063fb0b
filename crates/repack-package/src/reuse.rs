//! Reusing the compressed payload of an earlier package when only the metadata has changed.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rattler_digest::Sha256;
use rattler_digest::digest::Digest;

use crate::payload::{self, PackedFile};
use crate::{Error, Info, Payload};

impl Payload<'_> {
    /// A digest of all that decides the compressed bytes, except the files' contents and their date.
    pub fn shape(&self) -> io::Result<String> {
        let mut digest = Sha256::new_with_prefix(format!(
            "{} {} {:?}",
            env!("CARGO_PKG_VERSION"),
            zstd::zstd_safe::version_number(),
            self.compression
        ));
        for file in self.files {
            let path = self.prefix.join(&file.path);
            let metadata = fs_err::symlink_metadata(&path)?;
            digest.update(format!(
                "{:?}",
                (
                    &file.path,
                    metadata.len(),
                    metadata.permissions().mode() & 0o100,
                    path.read_link().ok()
                )
            ));
        }
        Ok(hex::encode(digest.finalize()))
    }

    /// Copies the payload of `earlier`, which has the same shape, if its files have the same hashes too.
    pub(crate) fn copy_from(
        &self,
        earlier: &Path,
        output: &mut impl Write,
    ) -> Result<Vec<PackedFile>, Error> {
        let differs = || Error::Invalid("its files differ".into());
        let listed = Info::read(earlier)?
            .json::<serde_json::Value>("paths.json")?
            .ok_or_else(differs)?;
        let mut zip = zip::ZipArchive::new(fs_err::File::open(earlier)?)?;
        // Reading the member through checks its CRC.
        let mut member = io::BufReader::with_capacity(1 << 20, zip.by_index(1)?);
        let (copied, files) = std::thread::scope(|threads| {
            let scan =
                threads.spawn(|| payload::write(io::sink(), self.prefix, self.files, self.mtime));
            (
                io::copy(&mut member, output),
                scan.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        let files = copied.and(files)?;
        (serde_json::json!(files) == listed["paths"])
            .then_some(files)
            .ok_or_else(differs)
    }
}
