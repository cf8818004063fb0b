//! Do the declared glibc, libstdc++ and libgcc have the symbols that the binaries use?

use crate::facts::{Need, Release, Runtime};
use crate::floors::{declared_floor, specs_named};
use crate::lint::{Finding, Lint, Severity};
use crate::paths::is_only_for_linking;
use crate::subject::Subject;

struct Floor {
    runtime: Runtime,
    lint: Lint,
    /// The packages that stand for the runtime. Messages recommend the first.
    packages: &'static [&'static str],
    /// No client runs on an older one, or no channel has it, so a lower bound says nothing.
    oldest: &'static str,
}

const GLIBC: Floor = Floor {
    runtime: Runtime::Glibc,
    lint: Lint::GlibcFloor,
    packages: &["__glibc"],
    oldest: "2.17",
};

const LIBSTDCXX: Floor = Floor {
    runtime: Runtime::Libstdcxx,
    lint: Lint::LibstdcxxFloor,
    packages: &["libstdcxx", "libstdcxx-ng"],
    oldest: "7",
};

const LIBGCC: Floor = Floor {
    runtime: Runtime::Libgcc,
    lint: Lint::LibgccFloor,
    packages: &["libgcc", "libgcc-ng"],
    oldest: "7",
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
    findings
}

fn above_floor(subject: &Subject, floor: &Floor) -> Vec<Finding> {
    let Some(declared) = declared_floor(subject.depends, floor.packages) else {
        return Vec::from_iter(unbounded(subject, floor));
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
            let finding = floor.lint.at(path, message);
            // A stated floor that is too low fails the build, but for libgcc's, which is rarely stated on purpose.
            findings.push(
                match lower_bound(subject, floor).filter(|_| floor.runtime == Runtime::Libgcc) {
                    Some((_, bound)) => finding.mended_by(bound),
                    None => finding,
                },
            );
        }
    }
    findings
}

/// What the native binaries need of the runtime, and the dependency that says so under the package's own name for it.
fn lower_bound(subject: &Subject, floor: &Floor) -> Option<(Need, String)> {
    let needs = subject
        .native_binaries()
        .filter_map(|(_, binary)| binary.need_of(floor.runtime));
    let need = needs.max()?;
    if floor.runtime == Runtime::Glibc {
        let bound = format!("__glibc >={},<3.0.a0", need.release);
        return Some((need, bound));
    }
    let is_declared = |name: &&&str| !specs_named(subject.depends, &[name]).is_empty();
    let bound = format!(
        "{} >={}",
        floor.packages.iter().find(is_declared)?,
        need.release
    );
    Some((need, bound))
}

/// For a runtime of which the package allows any release.
fn unbounded(subject: &Subject, floor: &Floor) -> Option<Finding> {
    let (Need { release, symbol }, bound) = lower_bound(subject, floor)?;
    let is_telling = Some(&release) > Release::parse(floor.oldest).as_ref();
    if floor.runtime == Runtime::Glibc {
        let message = format!("declares no glibc, and its binaries need `__glibc >={release}`");
        let finding = Lint::GlibcUndeclared.at(subject.name, message);
        return Some(if is_telling {
            finding.mended_by(bound)
        } else {
            finding
        });
    }
    let message = format!("uses {symbol}, so it needs `{bound}`, but it allows any release");
    is_telling.then(|| {
        floor
            .lint
            .at(subject.name, message)
            .rated(Severity::Warning)
            .mended_by(bound)
    })
}
