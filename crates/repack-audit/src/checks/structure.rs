//! Is each binary whole, for the right machine, and mappable?

use super::Subject;
use crate::{Binary, Finding, Format, Lint};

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
        findings.extend(
            binary
                .layout_faults()
                .into_iter()
                .map(|(lint, message)| lint.at(path, message)),
        );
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

impl Binary {
    /// Whether its segments are whole and aligned.
    pub fn is_sound(&self) -> bool {
        self.layout_faults().is_empty()
    }

    pub(crate) fn layout_faults(&self) -> Vec<(Lint, String)> {
        let mut faults = Vec::new();
        for segment in &self.segments {
            let (offset, address, align) = (segment.offset, segment.address, segment.align);
            if offset
                .checked_add(segment.file_size)
                .is_none_or(|end| end > self.file_size)
            {
                faults.push((
                    Lint::Malformed,
                    format!("its segment at offset {offset:#x} ends past the end of the file"),
                ));
            } else if align > 1 && address.wrapping_sub(offset) % align != 0 {
                faults.push((Lint::Misaligned, format!("its segment at offset {offset:#x} has the address {address:#x}, which breaks its alignment of {align:#x}")));
            }
        }
        faults
    }
}
