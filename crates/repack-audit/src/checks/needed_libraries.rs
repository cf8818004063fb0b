//! Does the package or a direct dependency supply each needed library, where the loader looks?

use rattler_conda_types::Subdir;

use super::noarch::is_data;
use crate::lint::{Finding, Lint, Severity};
use crate::loader::{Loader, Lookup, NeededLibrary, Owner};
use crate::paths::{expand_origin, folder_of};
use crate::subject::Subject;
use crate::system::FORMERLY_GLIBC;

/// A library in one of these may well be on users' machines too.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];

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
    if FORMERLY_GLIBC.contains(&name) {
        return judge_formerly_glibc(subject, library);
    }
    let is_fixed_path = name.contains('/') && expand_origin(name, "").is_none();
    if is_fixed_path && matches!(library.lookup, Lookup::Elsewhere(..)) {
        return Some(judge_fixed_path(library));
    }
    let mut finding = judge_lookup(subject, library)?;
    // The binary loads without it, and may never make the call that needs it.
    if library.is_delay_loaded && finding.severity != Severity::Skipped {
        finding = Lint::DelayLoad.at(&finding.path, finding.message);
    }
    // It is there to be copied or linked against, and what it needs is then another package's affair.
    let binary = subject.contents.binaries.get(library.needed_by);
    if subject.target == Subdir::NoArch
        && binary.is_some_and(|binary| is_data(library.needed_by, binary))
    {
        let severity = finding.severity.max(Severity::Warning);
        finding = finding.rated(severity);
    }
    Some(finding)
}

fn judge_formerly_glibc(subject: &Subject, library: &NeededLibrary) -> Option<Finding> {
    let name = library.name;
    let finding = |message: String| Lint::OptionalSystemLibrary.at(library.needed_by, message);
    match (&library.lookup, subject.suppliers) {
        (Lookup::Found(_), _) => None,
        (Lookup::Elsewhere(_, place), _) => Some(finding(format!(
            "needs {name}, which not every distribution installs, and its search path does not reach {place}"
        ))),
        (Lookup::Missing, Ok(_)) => Some(finding(format!(
            "needs {name}, which not every distribution installs"
        ))),
        (Lookup::Missing, Err(why)) => {
            let message = format!("whether a dependency supplies {name} is not known: {why}");
            Some(finding(message).rated(Severity::Skipped))
        }
    }
}

/// The loader opens a name with a slash as it stands, so the installed copy is never found.
fn judge_fixed_path(library: &NeededLibrary) -> Finding {
    let name = library.name;
    let message = format!("needs {name} by that very path, which does not follow the prefix");
    let finding = Lint::AbsolutePath.at(library.needed_by, message);
    if SYSTEM_FOLDERS.iter().any(|folder| name.starts_with(folder)) {
        finding.rated(Severity::Warning)
    } else {
        finding
    }
}

fn judge_lookup(subject: &Subject, library: &NeededLibrary) -> Option<Finding> {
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
        Lookup::Elsewhere(owner, place) => {
            let message = format!("needs {name}, but its search path does not reach {place}");
            let finding = Lint::UnreachableLibrary.at(path, message);
            // No machine has the package's own library, and the load test judges only a program's symbols.
            let cannot_start = matches!(owner, Owner::Itself)
                && folder_of(path) == "bin"
                && !subject.has_scripts();
            let is_program = subject
                .contents
                .binaries
                .get(path)
                .is_some_and(|binary| !binary.is_library);
            Some(
                match cannot_start && is_program && !subject.target.is_windows() {
                    true => finding.rated(Severity::Error),
                    false => finding,
                },
            )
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
