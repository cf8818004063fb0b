//! Do the declared glibc and libstdc++ have the symbols that the binaries use?

use crate::facts::{Binary, Need};
use crate::floors::declared_floor;
use crate::lint::{Finding, Lint, Severity};
use crate::subject::Subject;

struct Runtime {
    lint: Lint,
    /// The packages that stand for it. Messages recommend the first.
    packages: &'static [&'static str],
    need_of: fn(&Binary) -> Option<Need>,
}

const GLIBC: Runtime = Runtime {
    lint: Lint::GlibcFloor,
    packages: &["__glibc"],
    need_of: Binary::glibc,
};

const LIBSTDCXX: Runtime = Runtime {
    lint: Lint::LibstdcxxFloor,
    packages: &["libstdcxx", "libstdcxx-ng"],
    need_of: Binary::libstdcxx,
};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        if binary.lacks_sections {
            let message = "has no section table, so its symbol versions and GPU code were not read";
            findings.push(Lint::GlibcFloor.at(path, message).rated(Severity::Skipped));
        }
    }
    findings.extend(above_floor(subject, &GLIBC));
    findings.extend(above_floor(subject, &LIBSTDCXX));
    findings.extend(undeclared_glibc(subject));
    findings
}

fn above_floor(subject: &Subject, runtime: &Runtime) -> Vec<Finding> {
    let Some(floor) = declared_floor(subject.depends, runtime.packages) else {
        return Vec::new();
    };
    let package = runtime.packages[0];
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        if let Some(Need { release, symbol }) = (runtime.need_of)(binary)
            && release > floor
        {
            let message = format!(
                "uses {symbol}, so it needs `{package} >={release}`, but the package declares {floor}"
            );
            findings.push(runtime.lint.at(path, message));
        }
    }
    findings
}

fn undeclared_glibc(subject: &Subject) -> Option<Finding> {
    if !subject.target.is_linux() || declared_floor(subject.depends, GLIBC.packages).is_some() {
        return None;
    }
    let binaries = subject.contents.binaries.values();
    let release = binaries.filter_map(Binary::glibc).max()?.release;
    let message = format!("declares no glibc, and its binaries need `__glibc >={release}`");
    Some(Lint::GlibcUndeclared.at(subject.name, message))
}
