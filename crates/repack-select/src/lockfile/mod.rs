//! The packages that a `pixi.lock` or an explicit conda list names.

mod entry;
mod explicit;
mod pixi;
mod rewrite;
mod variables;

use std::path::Path;

use entry::Entry;
pub use entry::{Locked, Sidecar};
pub use explicit::require_variables;
use repack_text::read_text;
pub use rewrite::{Replacement, rewrite_lock_file};
use variables::Environ;

use repack_channel::{Error, Result};

const MAX_BYTES: u64 = 64 << 20;

/// The conda packages, and the locations of the entries that a channel cannot hold.
pub fn read_lock_file(path: &Path, environ: &Environ) -> Result<(Vec<Locked>, Vec<String>)> {
    if fs_err::metadata(path)?.len() > MAX_BYTES {
        return Err(Error::unusable(
            format!("{}: it is over the limit of 64 MiB", path.display()),
            "split it",
        ));
    }
    parse(path, &read_text(path)?, environ)
}

fn parse(path: &Path, text: &str, environ: &Environ) -> Result<(Vec<Locked>, Vec<String>)> {
    let entries = if explicit::is_list(text) {
        explicit::parse(path, text, environ)?
    } else {
        pixi::parse(path, text)?
    };
    let mut packages = Vec::new();
    let mut foreign = Vec::new();
    for entry in entries {
        match entry {
            Entry::Conda(mut package) => {
                package.location = resolve(path, package.location);
                packages.push(package);
            }
            Entry::Foreign { location } => {
                foreign.push(repack_http::redact(&resolve(path, location)));
            }
        }
    }
    Ok((packages, foreign))
}

/// A relative path starts at the lock file's folder.
fn resolve(lock_file: &Path, location: String) -> String {
    if location.contains("://") {
        return location;
    }
    let folder = lock_file.with_file_name("");
    folder.join(location).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "https://example.com/linux-64/a-1-0.conda";

    #[test]
    fn both_kinds_are_read_however_they_were_saved() {
        let pixi = "version: 6\nenvironments: {}\npackages:\n- conda: ";
        let cases = [
            (format!("@EXPLICIT\n{URL}"), URL),
            (format!("# a\r\n@EXPLICIT\r\n\r\n {URL} \r\n"), URL),
            (format!("# no tag\n{URL}\n"), URL),
            ("@EXPLICIT\nc/a-1-0.conda".into(), "project/c/a-1-0.conda"),
            ("@EXPLICIT\n/c/a-1-0.conda".into(), "/c/a-1-0.conda"),
            (format!("{pixi}{URL}"), URL),
            (format!("{pixi}{URL}\n").replace('\n', "\r\n"), URL),
            (
                format!("{pixi}c/noarch/a-1-0.conda\n  subdir: noarch"),
                "project/c/noarch/a-1-0.conda",
            ),
            (
                format!("{pixi}file:///c/noarch/a-1-0.conda\n  subdir: noarch"),
                "/c/noarch/a-1-0.conda",
            ),
        ];
        for (text, expected) in cases {
            let (packages, _) = parse(Path::new("project/lock"), &text, &Environ::new()).unwrap();
            let locations: Vec<_> = packages.iter().map(|package| &package.location).collect();
            assert_eq!(locations, [expected], "{text}");
        }
    }
}
