//! The run requirements that an archive's binaries and a wheel's metadata imply.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::{Binary, name_of};
use repack_gpu::cuda::VERSION_PACKAGE;
use repack_wheels::Required;

use crate::archive::Archive;
use crate::cuda::{is_nvidias, plain_name};
use crate::layout::Placed;

const RUNTIMES: [&str; 3] = ["libgcc", "libgomp", "libstdcxx"];

/// What the recipe of a required wheel makes.
#[derive(Debug, Clone)]
pub struct Sibling {
    pub name: String,
    pub(crate) version: String,
    pub(crate) is_split: bool,
    /// Whether it has only what building a program needs.
    pub(crate) is_for_development: bool,
    pub(crate) libraries: BTreeSet<String>,
}

/// Where an archive's needs can be met.
#[derive(Clone, Copy)]
pub struct Suppliers<'a> {
    /// Lines of a library's stem or whole name, or of a project, and its package on conda-forge.
    pub known: &'a str,
    /// By project. They win over the known packages.
    pub siblings: &'a BTreeMap<String, Sibling>,
}

impl<'a> Suppliers<'a> {
    /// The package on conda-forge that `known` gives for `key`.
    fn known_package(self, key: &str) -> Option<&'a str> {
        let mut entries = self.known.lines().filter_map(|line| line.split_once(' '));
        let (_, package) = entries.rfind(|(name, _)| *name == key)?;
        Some(package.trim())
    }

    /// The package that is to bring `library` to a binary.
    fn of_library(self, library: &str, is_for_plug_in: bool) -> Option<&'a str> {
        for sibling in self.siblings.values() {
            if sibling.libraries.contains(&library.to_lowercase()) {
                return Some(&sibling.name);
            }
        }
        let package = self
            .known_package(library)
            .or_else(|| self.known_package(&stem(library)))?;
        // A plug-in brings no more than a compiler's runtime into everyone's environment.
        (!is_for_plug_in || RUNTIMES.contains(&package)).then_some(package)
    }
}

#[derive(Default)]
pub(crate) struct Needs {
    pub run: BTreeSet<String>,
    /// What building against it needs besides.
    pub development: BTreeSet<String>,
    /// The libraries that are left to the machine, for each plug-in that needs some.
    pub optional: BTreeMap<String, BTreeSet<String>>,
    pub notes: BTreeSet<String>,
}

impl Needs {
    pub fn of(archive: &Archive, suppliers: Suppliers) -> Self {
        let mut needs = Self::default();
        for required in &archive.required {
            needs.add_project(required, archive, suppliers);
        }
        let own = archive.library_names();
        for placed in &archive.layout.binaries {
            let binary = &archive.contents.binaries[&placed.source];
            // Windows ignores case.
            let is_outside = |name: &&String| {
                !repack_audit::is_provided(name) && !own.contains(&name.to_lowercase())
            };
            for library in binary.needed.iter().filter(is_outside) {
                needs.add_library(library, placed, archive, suppliers);
            }
        }
        if let Some(glibc) = archive.binaries().filter_map(Binary::glibc).max() {
            needs.run.insert(format!("__glibc >={}", glibc.release));
        }
        needs.run.extend(
            archive
                .cuda_major
                .map(|major| format!("{VERSION_PACKAGE} {major}.*")),
        );
        needs
    }

    fn add_library(
        &mut self,
        library: &str,
        needed_by: &Placed,
        archive: &Archive,
        suppliers: Suppliers,
    ) {
        match suppliers.of_library(library, needed_by.is_plug_in) {
            Some("libstdcxx") => self.add_once(libstdcxx_spec(archive.binaries())),
            Some(package) => self.add_once(package.to_owned()),
            None if needed_by.is_plug_in => {
                let optional = self.optional.entry(needed_by.path.clone()).or_default();
                optional.insert(library.to_owned());
            }
            None => {
                self.notes.insert(format!(
                    "{library} is needed, and repack knows no package that has it; add one to `run`"
                ));
            }
        }
    }

    /// A requirement's range is not repeated without it.
    fn add_once(&mut self, spec: String) {
        let start = format!("{spec} ");
        if !self.run.iter().any(|other| other.starts_with(&start)) {
            self.run.insert(spec);
        }
    }

    fn add_project(&mut self, required: &Required, archive: &Archive, suppliers: Suppliers) {
        let project = &required.project;
        if !is_nvidias(required) {
            self.notes.insert(format!(
                "the wheel requires `{}`; make sure that `run` covers it",
                required.written
            ));
            return;
        }
        let Some(sibling) = suppliers.siblings.get(project) else {
            let name = plain_name(project);
            let package = suppliers
                .known_package(&format!("nvidia-{name}"))
                .or_else(|| suppliers.known_package(name.trim_start_matches("cuda-")));
            if package.is_none() {
                self.notes.insert(format!(
                    "`{name}` needs a recipe too; `repack new --recursive` writes one for {project}"
                ));
            }
            self.run
                .insert(required.conda_spec(package.unwrap_or(name)));
            return;
        };
        let spec = |name: &str| match archive.toolkit_release() {
            // A compiler's parts must be of one release, although their wheels do not say so.
            Some(release)
                if required.pin().is_none()
                    && sibling.version.starts_with(&format!("{release}.")) =>
            {
                format!("{name} {release}.*")
            }
            _ => required.conda_spec(name),
        };
        if !sibling.is_for_development {
            self.run.insert(spec(&sibling.name));
        }
        if sibling.is_split {
            self.development
                .insert(spec(&format!("{}-dev", sibling.name)));
        } else if sibling.is_for_development {
            self.development.insert(spec(&sibling.name));
        }
    }
}

/// `libcublas.so.12` and `cublas64_12.dll` are both `cublas`.
fn stem(library: &str) -> String {
    let library = name_of(library).to_lowercase();
    let name = library.split('.').next().unwrap_or_default();
    let name = name.split("64_").next().unwrap_or_default();
    name.trim_start_matches("lib").to_owned()
}

fn libstdcxx_spec<'a>(binaries: impl Iterator<Item = &'a Binary>) -> String {
    match binaries.filter_map(Binary::libstdcxx).max() {
        Some(need) => format!("libstdcxx >={}", need.release),
        None => "libstdcxx".into(),
    }
}
