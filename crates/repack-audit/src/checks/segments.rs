//! Is each binary whole, and can its segments be mapped?

use crate::facts::SegmentFault;
use crate::lint::{Finding, Lint};
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, cause) in &subject.contents.unreadable {
        findings.push(Lint::Malformed.at(path, cause));
    }
    for (path, binary) in &subject.contents.binaries {
        for fault in binary.segment_faults() {
            let lint = match fault {
                SegmentFault::Truncated(_) => Lint::Malformed,
                SegmentFault::Misaligned(_) => Lint::Misaligned,
            };
            findings.push(lint.at(path, fault.to_string()));
        }
    }
    findings
}
