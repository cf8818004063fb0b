//! Is each binary whole, for the right machine, and mappable?

use super::Subject;
use crate::facts::SegmentFault;
use crate::{Finding, Format, Lint};

const LARGE_PAGE: u64 = 64 << 10;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings: Vec<_> = subject
        .contents
        .unreadable
        .iter()
        .map(|(path, cause)| Lint::Malformed.at(path, cause))
        .collect();
    let format = if subject.target.is_windows() {
        Format::Pe
    } else {
        Format::Elf
    };
    for (path, binary) in &subject.contents.binaries {
        for fault in binary.segment_faults() {
            let lint = match fault {
                SegmentFault::Truncated(_) => Lint::Malformed,
                SegmentFault::Misaligned(_) => Lint::Misaligned,
            };
            findings.push(lint.at(path, fault.to_string()));
        }
        if let Some(wanted) = subject
            .target
            .arch()
            .filter(|wanted| wanted.as_str() != binary.machine || binary.format != format)
        {
            let system = if binary.format == Format::Pe {
                "Windows"
            } else {
                "Linux"
            };
            let finding = Lint::WrongMachine.at(
                path,
                format!(
                    "is for {} {system}, but {} needs {wanted}",
                    binary.machine, subject.target
                ),
            );
            // Toolkits ship programs for remote targets; it is libraries that get loaded by mistake.
            findings.push(if binary.is_library && binary.format == format {
                finding
            } else {
                finding.rated(crate::Severity::Warning)
            });
        }
        if ["aarch64", "ppc64le"].contains(&binary.machine.as_str())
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
