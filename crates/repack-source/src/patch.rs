//! Applying a recipe's patches.

use std::path::Path;

use repack_process::{Inherit, Process, Runner};
use repack_text::decode_text;

use crate::error::Error;

const MAX_STRIP_LEVEL: usize = 7;

/// Applies `patch` to `folder` with `program`, which is GNU patch.
pub async fn apply_patch(
    runner: &Runner,
    program: &Path,
    patch: &Path,
    folder: &Path,
) -> Result<(), Error> {
    let written = fs_err::read(patch)?;
    // The lines of a file in another encoding must stay as they are.
    let text = &decode_text(&written).map_or(written, String::into_bytes);
    let input = tempfile::NamedTempFile::new()?;
    fs_err::write(&input, text)?;
    let level = strip_level(&String::from_utf8_lossy(text), |path| {
        folder.join(path).is_file()
    });
    let process = Process::new(program, Inherit::Basics)
        .args(["--batch", "--forward", "--no-backup-if-mismatch"])
        .arg(format!("--strip={level}"))
        .arg("--input")
        .arg(input.path())
        .in_folder(folder);
    let run = async |options: &[&str]| runner.capture(&process.clone().args(options)).await;

    // patch drops the carriage returns of a CRLF patch, which is wrong only where the file has them too.
    let applies_as_text = run(&["--dry-run"]).await?.status.success();
    let keeps_returns = !applies_as_text && run(&["--dry-run", "--binary"]).await?.status.success();
    let applied = run(if keeps_returns { &["--binary"] } else { &[] }).await?;
    if applied.status.success() {
        return Ok(());
    }
    Err(Error::Patch {
        patch: patch.to_owned(),
        output: applied.stdout + applied.stderr.trim_end(),
    })
}

/// The level at which most of the patched files exist; the lowest on ties.
fn strip_level(patch: &str, exists: impl Fn(&str) -> bool) -> usize {
    let headers = patch
        .lines()
        .filter_map(|line| line.strip_prefix("--- ").or(line.strip_prefix("+++ ")));
    let paths: Vec<_> = headers
        .filter_map(|header| header.split('\t').next())
        .map(str::trim)
        .filter(|path| *path != "/dev/null")
        .collect();
    let existing = |level: usize| {
        let stripped = paths
            .iter()
            .filter_map(|path| path.splitn(level + 1, '/').nth(level));
        stripped.filter(|path| exists(path)).count()
    };
    let best = (0..=MAX_STRIP_LEVEL)
        .rev()
        .max_by_key(|level| existing(*level))
        .unwrap_or(0);
    // A patch that only adds files matches nothing; git's own prefix then tells.
    let is_from_git = paths
        .iter()
        .all(|path| path.starts_with("a/") || path.starts_with("b/"));
    if existing(best) == 0 && is_from_git {
        1
    } else {
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_strip_level_is_the_one_at_which_the_files_exist() {
        for (patch, expected) in [
            ("--- src/a.c\n+++ src/a.c\n", 0),
            ("--- a/src/a.c\n+++ b/src/a.c\n", 1),
            (
                "--- x/old/src/a.c\t2020-01-01\n+++ x/new/src/a.c\t2020-01-02\n",
                2,
            ),
            ("--- /dev/null\n+++ b/new.c\n", 1),
            ("--- /dev/null\n+++ new.c\n", 0),
        ] {
            assert_eq!(
                strip_level(patch, |path| path == "src/a.c"),
                expected,
                "{patch}"
            );
        }
    }
}
