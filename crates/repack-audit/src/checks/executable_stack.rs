//! Will a current glibc open each library?

use crate::facts::Stack;
use crate::lint::{Finding, Lint};
use crate::paths::is_only_for_linking;
use crate::subject::Subject;

const MACHINES_WITH_EXECUTABLE_DEFAULT: [&str; 3] = ["x86_64", "x86", "s390x"];

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        // The kernel still gives a program the stack that it asks for.
        if !binary.is_library || is_only_for_linking(path) {
            continue;
        }
        let cause = match binary.stack {
            Stack::Executable => "asks for an executable stack",
            Stack::Unstated
                if MACHINES_WITH_EXECUTABLE_DEFAULT.contains(&binary.machine.as_str()) =>
            {
                "has no GNU_STACK header, which means an executable stack"
            }
            Stack::Unstated | Stack::NotExecutable => continue,
        };
        let message = format!("{cause}, so glibc 2.41 and later refuse to dlopen it");
        findings.push(Lint::ExecutableStack.at(path, message));
    }
    findings
}
