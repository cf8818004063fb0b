//! The `RECORD` of an installed wheel, which lists each file with its hash and size.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use repack_audit::{folder_of, relative_path};
use repack_package::{Content, FileStatus, Scanner};

use crate::files;
use crate::manifest::Manifest;

/// A hexadecimal digest as a `RECORD` has it.
pub(crate) fn in_base64(hex: &str) -> String {
    URL_SAFE_NO_PAD.encode(hex::decode(hex).unwrap_or_default())
}

pub(crate) fn reader(record: &Path) -> io::Result<csv::Reader<fs_err::File>> {
    let mut builder = csv::ReaderBuilder::new();
    Ok(builder
        .has_headers(false)
        .flexible(true)
        .from_reader(fs_err::File::open(record)?))
}

/// Corrects the rows of the `changed` files, or tools that check an installation would call them damaged.
pub(crate) fn update(
    root: &Path,
    manifest: &mut Manifest,
    changed: &[String],
    scanner: &Scanner,
) -> io::Result<()> {
    let paths = manifest.scans().map(|(path, _)| path);
    let records: Vec<_> = paths
        .filter(|path| path.ends_with(".dist-info/RECORD"))
        .cloned()
        .collect();
    for record in records {
        let site_packages = folder_of(folder_of(&record));
        let scans = manifest.scans().filter(|(path, _)| changed.contains(path));
        let scans: BTreeMap<_, _> = scans
            .map(|(path, scan)| (relative_path(site_packages, path), scan))
            .collect();
        if scans.is_empty() {
            continue;
        }
        let mut rows: Vec<_> = reader(&root.join(&record))?
            .records()
            .collect::<Result<_, _>>()?;
        let mut is_outdated = false;
        for row in &mut rows {
            if let Some((path, scan)) = scans.get_key_value(&row[0]) {
                let hash = format!("sha256={}", in_base64(&scan.sha256));
                *row = vec![path.clone(), hash, scan.size.to_string()].into();
                is_outdated = true;
            }
        }
        if let Some(entry) = manifest.entries.get_mut(&record).filter(|_| is_outdated) {
            let mut writer = csv::WriterBuilder::new()
                .flexible(true)
                .from_path(files::vacate(root, &record)?)?;
            for row in &rows {
                writer.write_record(row)?;
            }
            writer.flush()?;
            entry.content = Content::File(scanner.scan(&root.join(&record))?);
            if let Some(origin) = entry
                .origin
                .as_mut()
                .filter(|origin| origin.status == FileStatus::Vendor)
            {
                origin.status = FileStatus::Modified;
                origin.change = Some("has the hashes of the slimmed files".into());
            }
        }
    }
    Ok(())
}
