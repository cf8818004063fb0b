//! Does each link lead to something?

use crate::lint::{Finding, Lint, Severity};
use crate::loader::Loader;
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
            findings.push(Lint::DanglingLink.at(link, message));
        }
    }
    findings
}
