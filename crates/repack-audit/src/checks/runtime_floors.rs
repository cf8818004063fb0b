//! Do the declared glibc, libstdc++ and libgcc have the symbols that the binaries use?

use crate::facts::{Binary, Need, Runtime};
use crate::floors::declared_floor;
use crate::lint::{Finding, Lint, Severity};
use crate::paths::is_only_for_linking;
use crate::subject::Subject;

struct Floor {
    runtime: Runtime,
    lint: Lint,
    /// The packages that stand for the runtime. Messages recommend the first.
    packages: &'static [&'static str],
}

const GLIBC: Floor = Floor {
    runtime: Runtime::Glibc,
    lint: Lint::GlibcFloor,
    packages: &["__glibc"],
};

const LIBSTDCXX: Floor = Floor {
    runtime: Runtime::Libstdcxx,
    lint: Lint::LibstdcxxFloor,
    packages: &["libstdcxx", "libstdcxx-ng"],
};

const LIBGCC: Floor = Floor {
    runtime: Runtime::Libgcc,
    lint: Lint::LibgccFloor,
    packages: &["libgcc", "libgcc-ng"],
};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        if binary.lacks_sections {
            let message = "has no section table, so its symbol versions and GPU code were not read";
            findings.push(Lint::GlibcFloor.at(path, message).rated(Severity::Skipped));
        }
        if is_only_for_linking(path) {
            continue;
        }
        for symbol in binary.symbols_of_unknown_release() {
            let message = format!("uses {symbol}, and which releases have that is not known");
            findings.push(Lint::UnknownSymbolVersion.at(path, message));
        }
    }
    for floor in [GLIBC, LIBSTDCXX, LIBGCC] {
        findings.extend(above_floor(subject, &floor));
    }
    findings.extend(undeclared_glibc(subject));
    findings
}

fn above_floor(subject: &Subject, floor: &Floor) -> Vec<Finding> {
    let Some(declared) = declared_floor(subject.depends, floor.packages) else {
        return Vec::new();
    };
    let package = floor.packages[0];
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        if let Some(Need { release, symbol }) = binary.need_of(floor.runtime)
            && release > declared
        {
            let message = format!(
                "uses {symbol}, so it needs `{package} >={release}`, but the package declares {declared}"
            );
            findings.push(floor.lint.at(path, message));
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
