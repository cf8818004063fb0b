//! Do the names that programs ask for lead to files, and only to those that a package may ship?

use super::Subject;
use super::loader::Loader;
use crate::paths::{folder_of, name_of};
use crate::{Finding, Lint, Severity, is_driver_library};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let contents = subject.contents;
    let loader = Loader {
        contents,
        suppliers: subject.suppliers.unwrap_or_default(),
    };
    let mut findings = Vec::new();
    for (link, target) in contents
        .links
        .iter()
        .filter(|(link, _)| loader.owner_of(link).is_none())
    {
        findings.push(match subject.suppliers {
            Ok(_) => Lint::DanglingLink.at(
                link,
                format!(
                    "points at {target}, which neither this package nor its run dependencies have"
                ),
            ),
            Err(why) => Lint::DanglingLink
                .at(
                    link,
                    format!("whether a dependency has its target is not known: {why}"),
                )
                .rated(Severity::Skipped),
        });
    }
    for (path, binary) in contents
        .binaries
        .iter()
        .filter(|(_, binary)| binary.is_library)
    {
        // Stubs are only linked against, and the forward-compatibility driver is opted into by path.
        if folder_of(path)
            .split('/')
            .any(|folder| folder == "stubs" || folder.ends_with("compat"))
        {
            continue;
        }
        let name = binary.soname.as_deref().unwrap_or(name_of(path));
        if is_driver_library(name) && !name.starts_with("libnvidia-") {
            findings.push(
                Lint::DriverLibrary.at(path, format!("is {name}, which belongs to the GPU driver")),
            );
        } else if !contents.paths.iter().any(|file| name_of(file) == name)
            && loader
                .owner_of(&format!("{}/{name}", folder_of(path)))
                .is_none()
        {
            findings.push(Lint::SonameWithoutFile.at(
                path,
                format!("has the SONAME {name}, but no file bears that name"),
            ));
        }
    }
    findings
}
