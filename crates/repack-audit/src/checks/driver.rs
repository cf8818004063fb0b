//! Can the loader reach something of the package's in place of the GPU driver?

use repack_gpu::driver::{STUB_NAMES, is_driver_library, is_only_the_drivers};

use crate::lint::{Finding, Lint, Severity};
use crate::loader::{LIB, Loader, Opened};
use crate::paths::{folder_of, name_of, resolve};
use crate::subject::Subject;
use crate::system::is_set_aside;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let contents = subject.contents;
    let loader = Loader::of(subject);
    let mut findings = Vec::new();
    for (path, binary) in &contents.binaries {
        if is_set_aside(folder_of(path)) {
            continue;
        }
        let name = binary.library_name(path);
        if binary.is_library && is_only_the_drivers(name) {
            let message = format!("is {name}, which belongs to the GPU driver");
            findings.push(Lint::DriverLibrary.at(path, message));
        }
        let ways = loader.ways_to_open(path, binary);
        let loaded = ways.iter().find_map(|way| loads_stub(&loader, *way));
        let searched = || ways.iter().find_map(|way| searches_stubs(&loader, *way));
        findings.extend(loaded.or_else(searched));
    }
    for link in contents.links.keys() {
        if !is_set_aside(link)
            && let Some(target) = resolve(link, &contents.links)
            && is_set_aside(&target)
        {
            findings.extend(link_to_set_aside(&loader, link, &target));
        }
    }
    findings
}

fn is_among_stubs(path: &str) -> bool {
    path.split('/').any(|name| name == "stubs")
}

/// The driver's library in `folder`, if it has one.
fn driver_in(loader: &Loader, folder: &str) -> Option<String> {
    let mut files = STUB_NAMES.iter().map(|name| format!("{folder}/{name}"));
    files.find(|file| loader.owner_of(file).is_some())
}

/// Only a stub under the name that programs ask for, in `lib`, is sure to break them.
fn link_to_set_aside(loader: &Loader, link: &str, target: &str) -> Option<Finding> {
    let (opened_as, file) = if is_driver_library(name_of(target)) {
        (link.to_owned(), target.to_owned())
    } else {
        let file = driver_in(loader, target)?;
        (format!("{link}/{}", name_of(&file)), file)
    };
    let message = format!("lets the loader open {file} in place of the GPU driver");
    let finding = Lint::DriverLibrary.at(link, message);
    let name = name_of(&opened_as);
    let is_asked_for = is_driver_library(name) && name.ends_with(".so.1");
    if is_among_stubs(&file) && is_asked_for && folder_of(&opened_as) == LIB {
        Some(finding)
    } else {
        Some(finding.rated(Severity::Warning))
    }
}

fn loads_stub<'a>(loader: &Loader<'a>, opened: Opened<'a>) -> Option<Finding> {
    for needed in &opened.binary.needed {
        if is_driver_library(name_of(needed))
            && let Some(hit) = loader.search(opened, needed)
            && is_among_stubs(&hit.path)
        {
            let message = format!("loads the stub {} in place of the GPU driver", hit.path);
            return Some(Lint::DriverLibrary.at(opened.path, message));
        }
    }
    None
}

/// The binary, or a library that inherits its search path, may ask for the driver with `dlopen`.
fn searches_stubs(loader: &Loader, opened: Opened) -> Option<Finding> {
    for entry in opened.binary.search_path() {
        if let Some(folder) = loader.expand(opened, entry)
            && let Some(folder) = loader.open(&folder)
            && is_among_stubs(&folder.path)
            && let Some(stub) = driver_in(loader, &folder.path)
        {
            let message = format!("its search path has `{entry}`, which reaches the stub {stub}");
            let finding = Lint::DriverLibrary.at(opened.path, message);
            return Some(finding.rated(Severity::Warning));
        }
    }
    None
}
