//! Does a package that is installed with this one have a file of the same name?

use crate::lint::{Finding, Lint, Severity};
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let paths = &subject.contents.paths;
    let suppliers = match subject.suppliers {
        Ok(suppliers) => suppliers,
        Err(_) if paths.is_empty() => &[],
        Err(why) => {
            let message = format!("whether a dependency has the same files is not known: {why}");
            let finding = Lint::SharedFile.at(subject.name, message);
            return vec![finding.rated(Severity::Skipped)];
        }
    };
    let mut findings = Vec::new();
    // Dependencies can lead back to another build of the package itself.
    for supplier in suppliers.iter().filter(|other| other.name != subject.name) {
        for path in paths.intersection(&supplier.files) {
            findings.push(shared_file(path, [subject.name, &supplier.name]));
        }
    }
    findings
}

/// The finding is the same from either side, so that it is shown once.
pub fn shared_file(path: &str, mut packages: [&str; 2]) -> Finding {
    packages.sort_unstable();
    let [first, second] = packages;
    Lint::SharedFile.at(path, format!("is in both {first} and {second}"))
}
