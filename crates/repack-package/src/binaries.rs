//! What a package's binaries hold and need, whoever built it.

use std::io::{self, Read, Write};
use std::path::Path;

use repack_audit::{Binary, BinarySummary, name_of};

use crate::error::Error;
use crate::read::{Entry, each_entry};

/// A binary is copied to the temporary folder to be read, which an upload must not be able to fill.
const MAX_BINARY_BYTES: u64 = 4 << 30;

/// Whether a loader or a shell would look at the file. Most packages have none, and their payload is not read.
fn may_be_binary(path: &str) -> bool {
    let name = name_of(path).to_ascii_lowercase();
    let is_for_programs = |folder| ["bin", "sbin", "libexec"].contains(&folder);
    let suffixes = [".so", ".dll", ".pyd", ".exe"];
    name.contains(".so.")
        || suffixes.iter().any(|suffix| name.ends_with(suffix))
        || path.split('/').rev().skip(1).any(is_for_programs)
}

/// Reads the package's files, unless none of the `listed` paths can be a binary. `None` if they cannot be read.
///
/// `listed` is empty for a package that is too old to list them.
pub fn summarize_binaries(
    package: &Path,
    subdir: Option<&str>,
    listed: &[&str],
) -> io::Result<Option<BinarySummary>> {
    // Mach-O is not read.
    if subdir.is_some_and(|subdir| subdir.starts_with("osx-")) {
        return Ok(None);
    }
    let mut summary = BinarySummary::default();
    if !listed.is_empty() && !listed.iter().any(|path| may_be_binary(path)) {
        return Ok(Some(summary));
    }
    match each_entry(package, true, |path, entry| add(path, entry, &mut summary)) {
        Ok(()) => Ok(Some(summary)),
        Err(Error::Io(error)) => Err(error),
        Err(_) => Ok(None),
    }
}

fn add(path: &str, entry: &mut Entry, summary: &mut BinarySummary) -> Result<(), Error> {
    if path.starts_with("info/") || !may_be_binary(path) {
        return Ok(());
    }
    let mut magic = Vec::new();
    entry.by_ref().take(4).read_to_end(&mut magic)?;
    if magic != b"\x7fELF" && !magic.starts_with(b"MZ") {
        return Ok(());
    }
    if entry.size() > MAX_BINARY_BYTES {
        return Err(Error::Invalid(format!("{path} is too large to be read")));
    }
    // A PE file is known by its suffix too.
    let suffix = Path::new(path).extension().unwrap_or_default();
    let no_copy = |error: io::Error| {
        let cause = format!(
            "cannot make a temporary copy of {path}: {error}; set TMPDIR to a writable folder"
        );
        io::Error::new(error.kind(), cause)
    };
    let suffix = format!(".{}", suffix.display());
    let mut copy = tempfile::NamedTempFile::with_suffix(suffix).map_err(no_copy)?;
    copy.write_all(&magic)?;
    io::copy(&mut io::BufReader::with_capacity(1 << 18, entry), &mut copy)?;
    if let Some(binary) = Binary::read(copy.path())? {
        summary.add(path, &binary, copy.path())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_is_looked_for_by_its_name_or_its_folder() {
        for path in [
            "lib/libz.so.1",
            "a/b.abi3.so",
            "Z.DLL",
            "libexec/a/b",
            "bin/a",
        ] {
            assert!(may_be_binary(path), "{path}");
        }
        for path in ["lib/libz.a", "share/a.source", "share/bin", "a/b.py"] {
            assert!(!may_be_binary(path), "{path}");
        }
    }
}
