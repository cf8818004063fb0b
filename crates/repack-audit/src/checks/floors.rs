//! Do the declared runtimes have what the binaries need?

use super::Subject;
use crate::system::cuda_major;
use crate::{Binary, Finding, Lint, Need, Release, Severity};

/// The highest lower bound that `depends` puts on any of `names`.
fn declared(depends: &[String], names: &[&str]) -> Option<Release> {
    let versions = depends.iter().filter_map(|spec| {
        names
            .iter()
            .find_map(|name| spec.strip_prefix(name)?.strip_prefix([' ', '>', '=']))
    });
    let bounds = versions
        .flat_map(|version| version.split(' ').next().unwrap_or_default().split(','))
        .filter(|bound| !bound.starts_with(['<', '!']));
    bounds
        .filter_map(|bound| Release::parse(bound.trim_start_matches(['>', '=', '~'])))
        .max()
}

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let binaries = &subject.contents.binaries;
    let needs = |need: fn(&Binary) -> Option<Need>| {
        binaries
            .iter()
            .filter_map(move |(path, binary)| Some((need(binary)?, path)))
    };
    let unread = binaries.iter().filter(|(_, binary)| binary.lacks_sections);
    let mut findings = Vec::from_iter(unread.map(|(path, _)| {
        Lint::GlibcFloor
            .at(
                path,
                "has no section table, so its symbol versions and GPU code were not read",
            )
            .rated(Severity::Skipped)
    }));
    let runtimes = [
        (
            Lint::GlibcFloor,
            ["__glibc"].as_slice(),
            Binary::glibc as fn(&Binary) -> Option<Need>,
        ),
        (
            Lint::LibstdcxxFloor,
            &["libstdcxx", "libstdcxx-ng"],
            Binary::libstdcxx,
        ),
    ];
    for (lint, names, need) in runtimes {
        let Some(floor) = declared(subject.depends, names) else {
            continue;
        };
        for (Need { release, symbol }, path) in needs(need).filter(|(need, _)| need.release > floor)
        {
            findings.push(lint.at(
                path,
                format!(
                    "uses {symbol}, so it needs `{} >={release}`, but the package declares {floor}",
                    names[0]
                ),
            ));
        }
    }
    if let (None, Some((need, _)), true) = (
        declared(subject.depends, &["__glibc"]),
        needs(Binary::glibc).max(),
        subject.target.is_linux(),
    ) {
        findings.push(Lint::GlibcUndeclared.at(
            subject.name,
            format!(
                "declares no glibc, and its binaries need `__glibc >={}`",
                need.release
            ),
        ));
    }
    let pinned =
        declared(subject.depends, &["cuda-version", "cudatoolkit"]).map(|release| release.major());
    if let Some(major) = subject.cuda_major.or(pinned) {
        for (path, binary) in binaries {
            let foreign = binary.needed.iter().find_map(|needed| {
                Some((needed, cuda_major(needed).filter(|other| *other != major)?))
            });
            findings.extend(foreign.map(|(needed, other)| {
                Lint::CudaMajor.at(
                    path,
                    format!(
                        "needs {needed} from CUDA {other}, but this variant is for CUDA {major}"
                    ),
                )
            }));
        }
    }
    findings
}
