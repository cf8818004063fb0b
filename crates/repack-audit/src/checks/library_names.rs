//! Does a file bear each library's SONAME?

use crate::lint::{Finding, Lint};
use crate::loader::Loader;
use crate::paths::{folder_of, name_of};
use crate::subject::Subject;
use crate::system::is_set_aside;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let contents = subject.contents;
    let loader = Loader::of(subject);
    let mut findings = Vec::new();
    for (path, binary) in &contents.binaries {
        let folder = folder_of(path);
        if !binary.is_library || is_set_aside(folder) {
            continue;
        }
        let name = binary.library_name(path);
        let is_in_package = contents.paths.iter().any(|file| name_of(file) == name);
        if !is_in_package && loader.owner_of(&format!("{folder}/{name}")).is_none() {
            let message = format!("has the SONAME {name}, but no file bears that name");
            findings.push(Lint::SonameWithoutFile.at(path, message));
        }
    }
    findings
}
