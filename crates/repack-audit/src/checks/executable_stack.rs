//! Will a current glibc open each library?

use crate::facts::Stack;
use crate::floors::allows;
use crate::lint::{Finding, Lint, Severity};
use crate::subject::Subject;

const MACHINES_WITH_EXECUTABLE_DEFAULT: [&str; 3] = ["x86_64", "x86", "s390x"];

/// The first that gives a library no executable stack once the program runs.
const STRICT_GLIBC: &str = "2.41";

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !allows(subject.depends, "__glibc", STRICT_GLIBC)
        && !allows(subject.depends, "__glibc", "2.99")
    {
        return findings;
    }
    let allows_older =
        (0..41).any(|minor| allows(subject.depends, "__glibc", &format!("2.{minor}")));
    for (path, binary) in subject.native_binaries() {
        // The kernel still gives a program the stack that it asks for.
        if !binary.is_library {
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
        let message = format!("{cause}, so glibc {STRICT_GLIBC} and later refuse to dlopen it");
        let finding = |message| Lint::ExecutableStack.at(path, message);
        findings.push(if allows_older {
            finding(message).mended_by(format!("__glibc <{STRICT_GLIBC}"))
        } else {
            finding(format!("{message}, and the package allows no older one"))
                .rated(Severity::Error)
        });
    }
    findings
}
