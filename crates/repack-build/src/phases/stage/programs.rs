//! Programs in `bin` that could not start on a user's machine.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use repack_audit::{
    Finding, Lint, Severity, folder_of, has_library_name, is_in_system_folder, name_of,
};

use super::prefix::Prefix;
use super::shebang::{self, Shebang};
use crate::files;

/// conda-build's old placeholder, which recipes still write.
const PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

/// Gives a finding for each that only the recipe's author can mend.
pub(super) fn make_runnable(paths: &BTreeSet<String>, prefix: &Prefix) -> io::Result<Vec<Finding>> {
    let root = prefix.dirs.prefix();
    let mut findings = Vec::new();
    for path in paths {
        let file = root.join(path);
        if !path.starts_with("bin/") || file.is_symlink() {
            continue;
        }
        let is_program = folder_of(path) == "bin" && !has_library_name(path);
        let is_executable = fs_err::metadata(&file)?.permissions().mode() & 0o100 != 0;
        // A zip archive may have lost the mode.
        if is_program && !is_executable && is_elf(&file)? {
            files::write_program(&root, path, fs_err::read(&file)?)?;
        }

        let Some(Shebang {
            interpreter,
            options,
        }) = &Shebang::of(&file)?
        else {
            continue;
        };
        if Path::new(interpreter).starts_with(prefix.dirs.build_environment()) {
            // The kernel passes all the rest as one argument, which `-S` splits.
            let split = if options.is_empty() { "" } else { "-S " };
            let command = format!("/usr/bin/env {split}{}{options}", name_of(interpreter));
            files::rewrite(&root, path, shebang::with_command(&command, &file)?)?;
        } else if is_program && is_executable && is_foreign(interpreter, &root) {
            let message =
                format!("its interpreter is {interpreter}, which users' machines may lack");
            let finding = Lint::AbsolutePath.at(path, message);
            findings.push(
                match prefix.plan.conventions.tolerates_foreign_interpreters {
                    true => finding.rated(Severity::Warning),
                    false => finding,
                },
            );
        }
    }
    Ok(findings)
}

fn is_elf(file: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    fs_err::File::open(file)?.take(4).read_to_end(&mut start)?;
    Ok(start == b"\x7fELF")
}

fn is_foreign(interpreter: &str, prefix: &Path) -> bool {
    interpreter.starts_with('/')
        && !is_in_system_folder(interpreter)
        && !interpreter.starts_with(PLACEHOLDER)
        && !Path::new(interpreter).starts_with(prefix)
}
