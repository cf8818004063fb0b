//! The run requirements that an archive's binaries imply.

use std::collections::{BTreeMap, BTreeSet};

use repack_audit::{Binary, Contents};

#[derive(Default)]
pub(crate) struct Needs {
    pub depends: BTreeSet<String>,
    /// Needed libraries that no known package has.
    pub unknown_libraries: Vec<String>,
}

impl Needs {
    /// `known_libraries` has lines of a library's stem or whole name, and its package. `cuda_major` is what the
    /// archive's name says, which outranks what its libraries suggest.
    pub fn of(
        contents: &Contents,
        binaries: &[&Binary],
        known_libraries: &str,
        cuda_major: Option<u32>,
    ) -> Self {
        let packages: BTreeMap<_, _> = known_libraries
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        let libraries = outside_libraries(contents, binaries);
        let mut needs = Self::default();
        for library in &libraries {
            let by_stem = packages.get(stem(library).as_str());
            let Some(package) = packages.get(library).or(by_stem) else {
                needs.unknown_libraries.push(library.to_string());
                continue;
            };
            needs.depends.insert(match package.trim() {
                "libstdcxx" => libstdcxx_spec(binaries),
                package => package.to_owned(),
            });
        }
        if let Some(glibc) = binaries.iter().filter_map(|binary| binary.glibc()).max() {
            needs.depends.insert(format!("__glibc >={}", glibc.release));
        }
        let suggested = libraries
            .iter()
            .find_map(|library| repack_audit::cuda_major(library));
        if let Some(major) = cuda_major.or(suggested) {
            needs.depends.insert(format!("cuda-version {major}.*"));
        }
        needs
    }
}

/// The needed libraries that neither the archive nor the system has. Windows ignores case.
fn outside_libraries<'a>(contents: &Contents, binaries: &[&'a Binary]) -> BTreeSet<&'a str> {
    let file_names = contents
        .paths
        .iter()
        .filter_map(|path| path.rsplit('/').next());
    let sonames = binaries
        .iter()
        .filter_map(|binary| binary.soname.as_deref());
    let own: BTreeSet<_> = file_names.chain(sonames).map(str::to_lowercase).collect();
    binaries
        .iter()
        .flat_map(|binary| &binary.needed)
        .map(String::as_str)
        .filter(|name| !repack_audit::is_provided(name) && !own.contains(&name.to_lowercase()))
        .collect()
}

/// `libcublas.so.12` and `cublas64_12.dll` are both `cublas`.
fn stem(library: &str) -> String {
    let library = library.to_lowercase();
    let name = library.split('.').next().unwrap_or_default();
    let name = name.split("64_").next().unwrap_or_default();
    name.trim_start_matches("lib").to_owned()
}

fn libstdcxx_spec(binaries: &[&Binary]) -> String {
    match binaries
        .iter()
        .filter_map(|binary| binary.libstdcxx())
        .max()
    {
        Some(need) => format!("libstdcxx >={}", need.release),
        None => "libstdcxx".into(),
    }
}
