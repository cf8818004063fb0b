//! Programs whose first line names an interpreter of the build, which users do not have.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read};
use std::path::Path;

use repack_audit::name_of;

use super::prefix::Prefix;
use crate::files;

const MAX_LINE_BYTES: u64 = 1024;

/// Has each program in `bin` find such an interpreter on the user's `PATH`.
pub(super) fn leave_the_build(paths: &BTreeSet<String>, prefix: &Prefix) -> io::Result<()> {
    let root = prefix.dirs.prefix();
    for path in paths
        .iter()
        .filter(|path| path.starts_with("bin/") && !root.join(path).is_symlink())
    {
        let mut first_line = Vec::new();
        io::BufReader::new(fs_err::File::open(root.join(path))?.take(MAX_LINE_BYTES))
            .read_until(b'\n', &mut first_line)?;
        let line = String::from_utf8_lossy(&first_line);
        let command = line.strip_prefix("#!").unwrap_or_default().trim();
        let (interpreter, options) =
            command.split_at(command.find(char::is_whitespace).unwrap_or(command.len()));
        if !Path::new(interpreter).starts_with(prefix.dirs.build_environment()) {
            continue;
        }
        // The kernel passes all the rest as one argument, which `-S` splits.
        let split = if options.is_empty() { "" } else { "-S " };
        let mut bytes =
            format!("#!/usr/bin/env {split}{}{options}\n", name_of(interpreter)).into_bytes();
        bytes.extend(&fs_err::read(root.join(path))?[first_line.len()..]);
        files::rewrite(&root, path, bytes)?;
    }
    Ok(())
}
