//! Does the package or a direct dependency supply each needed library, where the loader looks?

use crate::lint::{Finding, Lint, Severity};
use crate::loader::{Loader, Lookup, NeededLibrary, Owner};
use crate::subject::Subject;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::new();
    for library in Loader::of(subject).needed_libraries() {
        if let Some(finding) = judge(subject, &library) {
            findings.push(finding.about(library.name));
        }
    }
    findings
}

fn judge(subject: &Subject, library: &NeededLibrary) -> Option<Finding> {
    let name = library.name;
    let path = library.needed_by;
    match library.lookup {
        Lookup::Found(Owner::Dependency(supplier)) if !supplier.is_direct => {
            let supplier = &supplier.name;
            let message =
                format!("needs {name}, which only the indirect dependency {supplier} supplies");
            Some(Lint::Overlinking.at(path, message))
        }
        Lookup::Found(_) => None,
        Lookup::Elsewhere(_, place) => {
            let message = format!("needs {name}, but its search path does not reach {place}");
            Some(Lint::UnreachableLibrary.at(path, message))
        }
        Lookup::Missing => {
            if let Err(why) = subject.suppliers {
                let message =
                    format!("whether a dependency supplies its libraries is not known: {why}");
                return Some(
                    Lint::MissingLibrary
                        .at(path, message)
                        .rated(Severity::Skipped),
                );
            }
            let message =
                format!("needs {name}, which neither this package nor its run dependencies supply");
            Some(Lint::MissingLibrary.at(path, message))
        }
    }
}
