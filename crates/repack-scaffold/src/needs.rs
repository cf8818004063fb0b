//! The run requirements that an archive's binaries and a wheel's metadata imply.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::{Binary, name_of};
use repack_wheels::Required;

use crate::archive::Archive;
use crate::cuda::plain_name;

const RUNTIMES: [&str; 3] = ["libgcc", "libgomp", "libstdcxx"];

/// What the recipe of a required wheel makes.
#[derive(Debug, Clone)]
pub struct Sibling {
    pub(crate) name: String,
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
        let known = BTreeMap::from_iter(
            suppliers
                .known
                .lines()
                .filter_map(|line| line.split_once(' ')),
        );
        let mut needs = Self::default();
        for required in &archive.required {
            needs.add_project(required, archive, suppliers, &known);
        }
        let own = archive.library_names();
        for placed in &archive.layout.binaries {
            let binary = &archive.contents.binaries[&placed.source];
            // Windows ignores case.
            let is_outside = |name: &&String| {
                !repack_audit::is_provided(name) && !own.contains(&name.to_lowercase())
            };
            for library in binary.needed.iter().filter(is_outside) {
                let sibling = suppliers
                    .siblings
                    .values()
                    .find(|sibling| sibling.libraries.contains(&library.to_lowercase()));
                let by_stem = known
                    .get(library.as_str())
                    .or(known.get(stem(library).as_str()));
                let known = by_stem.map(|package| package.trim());
                // A plug-in brings no more than a compiler's runtime into everyone's environment.
                let known =
                    known.filter(|package| !placed.is_plug_in || RUNTIMES.contains(package));
                match sibling.map(|sibling| sibling.name.as_str()).or(known) {
                    Some("libstdcxx") => needs.add_once(libstdcxx_spec(archive.binaries())),
                    Some(package) => needs.add_once(package.to_owned()),
                    None if placed.is_plug_in => {
                        needs
                            .optional
                            .entry(placed.path.clone())
                            .or_default()
                            .insert(library.clone());
                    }
                    None => {
                        needs.notes.insert(format!("{library} is needed, and repack knows no package that has it; add one to `run`"));
                    }
                }
            }
        }
        if let Some(glibc) = archive.binaries().filter_map(Binary::glibc).max() {
            needs.run.insert(format!("__glibc >={}", glibc.release));
        }
        needs.run.extend(
            archive
                .cuda_major
                .map(|major| format!("cuda-version {major}.*")),
        );
        needs
    }

    /// A requirement's range is not repeated without it.
    fn add_once(&mut self, spec: String) {
        let start = format!("{spec} ");
        if !self.run.iter().any(|other| other.starts_with(&start)) {
            self.run.insert(spec);
        }
    }

    fn add_project(
        &mut self,
        required: &Required,
        archive: &Archive,
        suppliers: Suppliers,
        known: &BTreeMap<&str, &str>,
    ) {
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
            let package = known
                .get(format!("nvidia-{name}").as_str())
                .or(known.get(name.trim_start_matches("cuda-")));
            if package.is_none() {
                self.notes.insert(format!(
                    "`{name}` needs a recipe too; `repack new --recursive` writes one for {project}"
                ));
            }
            self.run
                .insert(required.conda_spec(package.map_or(name, |package| package.trim())));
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

pub(crate) fn is_nvidias(required: &Required) -> bool {
    required.project.starts_with("nvidia-")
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
