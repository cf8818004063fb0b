//! Is the program interpreter, and each filter or audit library, where users' machines have it?

use crate::facts::Binary;
use crate::lint::{Finding, Lint, Severity};
use crate::paths::{expand_origin, is_on_search_path, is_only_for_linking};
use crate::subject::Subject;

/// The paths that each machine's ABI gives glibc's loader.
const INTERPRETERS: [&str; 12] = [
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-aarch64.so.1",
    "/lib64/ld64.so.2",
    "/lib64/ld64.so.1",
    "/lib/ld64.so.1",
    "/lib/ld-linux.so.2",
    "/lib/ld-linux-riscv64-lp64d.so.1",
    "/lib/ld-linux-riscv32-ilp32d.so.1",
    "/lib/ld-linux-armhf.so.3",
    "/lib/ld-linux.so.3",
    "/lib64/ld-linux-loongarch-lp64d.so.1",
    "/lib/ld.so.1",
];

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let contents = subject.contents;
    let mut findings = Vec::new();
    for (path, binary) in &contents.binaries {
        // A binary for another machine has its own lint, and that machine's layout.
        let is_native = subject.target.arch().is_none_or(|arch| binary.is_for(arch));
        if !is_native || is_only_for_linking(path) {
            continue;
        }
        for (role, file) in fixed_paths(binary) {
            if contents.under_placeholder(path, file).is_none() {
                let message = format!("its {role} is {file}, which users' machines may lack");
                let finding = Lint::AbsolutePath.at(path, message).about(file);
                let cannot_start = binary.interpreter.as_deref() == Some(file)
                    && is_on_search_path(path)
                    && !["/lib", "/usr/lib"]
                        .iter()
                        .any(|folder| file.starts_with(folder))
                    && !subject.has_scripts();
                findings.push(finding.rated(if cannot_start {
                    Severity::Error
                } else {
                    Severity::Warning
                }));
            }
        }
    }
    findings
}

/// Each path that does not move with the prefix, after what it is for.
fn fixed_paths(binary: &Binary) -> Vec<(&'static str, &str)> {
    let mut paths = Vec::new();
    if let Some(interpreter) = binary.interpreter.as_deref()
        && !binary.is_library
        && !INTERPRETERS.contains(&interpreter)
    {
        paths.push(("interpreter", interpreter));
    }
    for library in &binary.side_libraries {
        if library.contains('/') && expand_origin(library, "").is_none() {
            paths.push(("filter or audit library", library.as_str()));
        }
    }
    paths
}
