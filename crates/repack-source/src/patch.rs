//! Applying a recipe's patches.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use crate::Error;

/// Applies `patch` to `folder` with `program`, which is GNU patch.
pub fn apply_patch(program: &Path, patch: &Path, folder: &Path) -> Result<(), Error> {
    let written = fs_err::read(patch)?;
    let text = written.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&written);
    let level = format!(
        "--strip={}",
        strip_level(&String::from_utf8_lossy(text), folder)
    );
    let run = |options: &[&str]| {
        let mut input = tempfile::tempfile()?;
        input.write_all(text)?;
        input.rewind()?;
        let mut command = Command::new(program);
        command
            .args(["--batch", "--forward", "--no-backup-if-mismatch", &level])
            .args(options)
            .current_dir(folder)
            .stdin(input)
            .output()
    };
    // patch drops the carriage returns of a CRLF patch, which is wrong only where the file has them too.
    let keeps_returns =
        !run(&["--dry-run"])?.status.success() && run(&["--dry-run", "--binary"])?.status.success();
    let output = run(if keeps_returns { &["--binary"] } else { &[] })?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::program(
        format!(
            "the patch {} does not apply; refresh it against these sources",
            patch.display()
        ),
        &output,
    ))
}

/// The level at which most of the patched files exist; the lowest on ties.
fn strip_level(patch: &str, folder: &Path) -> usize {
    let names = patch
        .lines()
        .filter_map(|line| line.strip_prefix("--- ").or(line.strip_prefix("+++ ")));
    let paths: Vec<_> = names
        .filter_map(|name| name.split('\t').next())
        .map(str::trim)
        .filter(|path| *path != "/dev/null")
        .collect();
    let existing = |level: usize| {
        paths
            .iter()
            .filter_map(|path| path.splitn(level + 1, '/').nth(level))
            .filter(|path| folder.join(path).is_file())
            .count()
    };
    let best = (0..8)
        .rev()
        .max_by_key(|level| existing(*level))
        .unwrap_or(0);
    // A patch that only adds files matches nothing; git's own prefix then tells.
    if existing(best) == 0
        && paths
            .iter()
            .all(|path| path.starts_with("a/") || path.starts_with("b/"))
    {
        1
    } else {
        best
    }
}
