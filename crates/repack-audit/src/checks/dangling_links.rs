//! Does each link lead to something?

use crate::lint::{Finding, Lint, Severity};
use crate::loader::Loader;
use crate::paths::{folder_of, has_library_name, is_in_system_folder, is_only_for_linking};
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let loader = Loader::of(subject);
    let mut findings = Vec::new();
    for (link, target) in &subject.contents.links {
        if loader.owner_of(link).is_some() {
            continue;
        }
        if let Err(why) = subject.suppliers {
            let message = format!("whether a dependency has its target is not known: {why}");
            findings.push(
                Lint::DanglingLink
                    .at(link, message)
                    .rated(Severity::Skipped),
            );
        } else {
            let message = format!(
                "points at {target}, which neither this package nor its run dependencies have"
            );
            let finding = Lint::DanglingLink.at(link, message);
            findings.push(match is_broken(subject, link, target) {
                true => finding.rated(Severity::Error),
                false => finding,
            });
        }
    }
    findings
}

/// Whether it is a library or a program that neither the machine nor a link script can be meant to supply.
fn is_broken(subject: &Subject, link: &str, target: &str) -> bool {
    let is_for_compilers = is_only_for_linking(link) || subject.platform_in_name().is_some();
    (has_library_name(link) || folder_of(link) == "bin")
        && !is_in_system_folder(target)
        && !is_for_compilers
        && !subject.has_link_script()
}
