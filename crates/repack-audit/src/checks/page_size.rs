//! Would each binary load on a kernel with large pages?

use crate::lint::{Finding, Lint};
use crate::subject::Subject;

const LARGE_PAGE: u64 = 64 << 10;
const MACHINES_WITH_LARGE_PAGES: [&str; 2] = ["aarch64", "ppc64le"];

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, binary) in &subject.contents.binaries {
        if MACHINES_WITH_LARGE_PAGES.contains(&binary.machine.as_str())
            && binary
                .segments
                .iter()
                .any(|segment| segment.align < LARGE_PAGE)
        {
            findings.push(Lint::SmallPages.at(path, "has segments aligned to less than 64 KiB"));
        }
    }
    findings
}
