//! The dynamic loader's search, simulated over a package and its dependencies.

use std::collections::{BTreeMap, BTreeSet};

use crate::contents::Contents;
use crate::facts::{Binary, Format};
use crate::paths::{expand_origin, folder_of, is_only_for_linking, name_of, resolve};
use crate::subject::{Subject, Supplier};
use crate::system::is_provided;

/// Who has a file.
#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    Itself,
    Dependency(&'a Supplier),
}

pub(crate) enum Lookup<'a> {
    Found(Owner<'a>),
    /// Installed at this path, where the loader does not look.
    Elsewhere(Owner<'a>, &'a str),
    Missing,
}

/// A library that a binary needs from some package.
pub(crate) struct NeededLibrary<'a> {
    pub name: &'a str,
    /// The path of the binary.
    pub needed_by: &'a str,
    pub lookup: Lookup<'a>,
}

pub(crate) struct Loader<'a> {
    contents: &'a Contents,
    /// The package itself, then its direct dependencies, then the rest: the nearest gets the credit.
    owners: Vec<Owner<'a>>,
}

/// The libraries that each dependency supplies.
pub fn linked_packages(subject: &Subject) -> BTreeMap<String, BTreeSet<String>> {
    let mut linked: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for library in Loader::of(subject).needed_libraries() {
        if let Lookup::Found(Owner::Dependency(supplier))
        | Lookup::Elsewhere(Owner::Dependency(supplier), _) = library.lookup
        {
            let names = linked.entry(supplier.name.clone()).or_default();
            names.insert(library.name.to_owned());
        }
    }
    linked
}

impl<'a> Loader<'a> {
    pub fn of(subject: &Subject<'a>) -> Self {
        Self::new(subject.contents, subject.suppliers.unwrap_or_default())
    }

    fn new(contents: &'a Contents, suppliers: &'a [Supplier]) -> Self {
        let direct = suppliers.iter().filter(|supplier| supplier.is_direct);
        let indirect = suppliers.iter().filter(|supplier| !supplier.is_direct);
        let mut owners = vec![Owner::Itself];
        owners.extend(direct.chain(indirect).map(Owner::Dependency));
        Self { contents, owners }
    }

    /// Looks up every need of every binary, except those that the machine provides.
    pub fn needed_libraries(&self) -> Vec<NeededLibrary<'a>> {
        let mut libraries = Vec::new();
        for (path, binary) in &self.contents.binaries {
            for name in binary.needed.iter().filter(|name| !is_provided(name)) {
                libraries.push(NeededLibrary {
                    name,
                    needed_by: path,
                    lookup: self.look_up(path, binary, name),
                });
            }
        }
        libraries
    }

    /// Who has the file or folder that `path` leads to.
    pub fn owner_of(&self, path: &str) -> Option<Owner<'a>> {
        let path = resolve(path, &self.contents.links)?;
        let mut owners = self.owners.iter().copied();
        owners.find(|owner| has_file_or_folder(self.files_of(*owner), &path))
    }

    fn files_of(&self, owner: Owner<'a>) -> &'a BTreeSet<String> {
        match owner {
            Owner::Itself => &self.contents.paths,
            Owner::Dependency(supplier) => &supplier.files,
        }
    }

    fn look_up(&self, path: &str, binary: &Binary, needed: &str) -> Lookup<'a> {
        match binary.format {
            Format::Elf => self.look_up_elf(path, binary, needed),
            Format::Pe => self.look_up_dll(needed),
        }
    }

    /// Windows searches PATH, which activation and the importing program fill, so any folder will do.
    fn look_up_dll(&self, needed: &str) -> Lookup<'a> {
        for &owner in &self.owners {
            let mut files = self.files_of(owner).iter();
            if files.any(|file| name_of(file).eq_ignore_ascii_case(needed)) {
                return Lookup::Found(owner);
            }
        }
        Lookup::Missing
    }

    fn look_up_elf(&self, path: &str, binary: &Binary, needed: &str) -> Lookup<'a> {
        if let Some(owner) = self.search(path, binary, needed, &mut BTreeSet::new()) {
            return Lookup::Found(owner);
        }
        for &owner in &self.owners {
            for file in self.files_of(owner) {
                if name_of(file) == name_of(needed) && !is_only_for_linking(file) {
                    return Lookup::Elsewhere(owner, file);
                }
            }
        }
        Lookup::Missing
    }

    /// glibc's search on behalf of the binary at `path`. `visited` stops circles of libraries.
    fn search(
        &self,
        path: &str,
        binary: &Binary,
        needed: &str,
        visited: &mut BTreeSet<String>,
    ) -> Option<Owner<'a>> {
        if binary.format == Format::Pe || !visited.insert(path.to_owned()) {
            return None;
        }
        if needed.contains('/') {
            if let Some(file) = self.contents.under_placeholder(path, needed) {
                return self.owner_of(file);
            }
            return self.owner_of(&expand_origin(needed, folder_of(path))?);
        }

        // Without a DT_RUNPATH, a library also gets the DT_RPATH of whatever loaded it, up to the
        // program, and a conda-built program's covers `lib`.
        let inherits = binary.is_library && binary.runpath.is_none();
        let mut folders = self.own_folders(path, binary);
        if inherits {
            folders.push("lib".to_owned());
        }
        for folder in folders {
            if let Some(owner) = self.owner_of(&format!("{folder}/{needed}")) {
                return Some(owner);
            }
        }

        let name = binary.soname.as_deref().unwrap_or(name_of(path));
        for (parent_path, parent) in &self.contents.binaries {
            let parent_needs = |library: &str| parent.needed.iter().any(|child| child == library);
            if !parent_needs(name) {
                continue;
            }
            // What the parent needs too is loaded by then, from wherever the parent found it.
            let parent_helps = parent_needs(needed) || (inherits && parent.runpath.is_none());
            if parent_helps && let Some(owner) = self.search(parent_path, parent, needed, visited) {
                return Some(owner);
            }
        }
        None
    }

    /// `$ORIGIN` is the folder that the file was opened through, which may be a link's.
    fn own_folders(&self, path: &str, binary: &Binary) -> Vec<String> {
        let links = &self.contents.links;
        let mut origins = BTreeSet::from([folder_of(path)]);
        for link in links.keys() {
            if binary.is_library && resolve(link, links).as_deref() == Some(path) {
                origins.insert(folder_of(link));
            }
        }
        let mut folders = Vec::new();
        for entry in binary.search_path() {
            for origin in &origins {
                folders.extend(expand_origin(entry, origin));
            }
        }
        folders
    }
}

/// Packages list no folders, so a folder shows in the first path that sorts after it.
fn has_file_or_folder(files: &BTreeSet<String>, path: &str) -> bool {
    if path.is_empty() || files.contains(path) {
        return true;
    }
    let folder = format!("{path}/");
    let next = files.range(folder.clone()..).next();
    next.is_some_and(|next| next.starts_with(&folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn library(needed: &[&str]) -> Binary {
        Binary {
            is_library: true,
            needed: needed.iter().map(|name| name.to_string()).collect(),
            ..Binary::default()
        }
    }

    fn program(needed: &[&str]) -> Binary {
        Binary {
            is_library: false,
            ..library(needed)
        }
    }

    fn dll(needed: &[&str]) -> Binary {
        Binary {
            format: Format::Pe,
            ..library(needed)
        }
    }

    fn rpath(path: &str, binary: Binary) -> Binary {
        Binary {
            rpath: Some(path.into()),
            ..binary
        }
    }

    fn runpath(path: &str, binary: Binary) -> Binary {
        Binary {
            runpath: Some(path.into()),
            ..binary
        }
    }

    /// A package with these binaries and links, and with the library `opt/libown.so`.
    fn package(binaries: Vec<(&str, Binary)>, links: &[(&str, &str)]) -> Contents {
        let mut contents = Contents::default();
        contents.paths.insert("opt/libown.so".into());
        for (path, binary) in binaries {
            contents.paths.insert(path.into());
            contents.binaries.insert(path.into(), binary);
        }
        for &(link, target) in links {
            contents.paths.insert(link.into());
            contents.links.insert(link.into(), target.into());
        }
        contents
    }

    fn supplier(name: &str, is_direct: bool, files: &[&str]) -> Supplier {
        Supplier {
            name: name.into(),
            is_direct,
            is_exported: false,
            files: files.iter().map(|file| file.to_string()).collect(),
        }
    }

    /// What becomes of the first need of the binary at `path`.
    fn outcome(contents: &Contents, path: &str) -> String {
        let suppliers = [
            supplier("indirect", false, &["lib/libboth.so", "lib/libfar.so"]),
            supplier(
                "direct",
                true,
                &[
                    "lib/libboth.so",
                    "lib/stubs/libstub.so",
                    "Library/bin/helper.dll",
                ],
            ),
        ];
        let binary = &contents.binaries[path];
        match Loader::new(contents, &suppliers).look_up(path, binary, &binary.needed[0]) {
            Lookup::Found(Owner::Itself) => "itself".into(),
            Lookup::Found(Owner::Dependency(supplier)) => supplier.name.clone(),
            Lookup::Elsewhere(_, file) => format!("cannot reach {file}"),
            Lookup::Missing => "missing".into(),
        }
    }

    const UNREACHED: &str = "cannot reach opt/libown.so";

    #[test]
    fn a_binary_searches_its_own_path() {
        let own = ["libown.so"];
        let far = ["libfar.so"];
        let cases = [
            (rpath("$ORIGIN/../opt", program(&own)), "itself"),
            (
                runpath("/usr/lib:${ORIGIN}/../opt", program(&own)),
                "itself",
            ),
            (rpath("$ORIGINAL/../opt", program(&own)), UNREACHED),
            (rpath("/opt", program(&own)), UNREACHED),
            (rpath("$ORIGIN/../../opt", program(&own)), UNREACHED),
            (
                runpath("$ORIGIN", rpath("$ORIGIN/../opt", program(&own))),
                UNREACHED,
            ),
            (program(&["$ORIGIN/../opt/libown.so"]), "itself"),
            (program(&["/opt/libown.so"]), UNREACHED),
            (library(&far), "indirect"),
            (program(&far), "cannot reach lib/libfar.so"),
            (
                runpath("$ORIGIN", library(&far)),
                "cannot reach lib/libfar.so",
            ),
            (library(&["libboth.so"]), "direct"),
            (library(&["libstub.so"]), "missing"),
            (library(&["libFAR.so"]), "missing"),
            (dll(&["HELPER.dll"]), "direct"),
            (dll(&["other.dll"]), "missing"),
        ];
        for (binary, expected) in cases {
            let contents = package(vec![("bin/a", binary)], &[]);
            assert_eq!(outcome(&contents, "bin/a"), expected, "{contents:?}");
        }
    }

    #[test]
    fn a_library_gets_help_from_what_loads_it() {
        let path = "$ORIGIN/../opt";
        let plain = || library(&["libown.so"]);
        let with_runpath = || runpath("$ORIGIN", plain());
        let cases = [
            (rpath(path, program(&["liba.so"])), plain(), "itself"),
            (runpath(path, program(&["liba.so"])), plain(), UNREACHED),
            (
                rpath(path, program(&["liba.so"])),
                with_runpath(),
                UNREACHED,
            ),
            (
                runpath(path, program(&["liba.so", "libown.so"])),
                with_runpath(),
                "itself",
            ),
            (rpath(path, program(&["libown.so"])), plain(), UNREACHED),
            // The two need each other.
            (
                library(&["liba.so"]),
                library(&["libown.so", "parent"]),
                UNREACHED,
            ),
        ];
        for (parent, child, expected) in cases {
            let contents = package(vec![("bin/parent", parent), ("lib/liba.so", child)], &[]);
            assert_eq!(outcome(&contents, "lib/liba.so"), expected, "{contents:?}");
        }
    }

    #[test]
    fn links_lead_to_libraries_and_move_their_origin() {
        let own = ["libown.so"];
        let cases = [
            (
                library(&own),
                ("lib/libown.so", "../opt/libown.so"),
                "itself",
            ),
            (library(&own), ("lib", "opt"), "itself"),
            (
                library(&["libalias.so"]),
                ("lib/libalias.so", "libfar.so"),
                "indirect",
            ),
            (
                runpath("$ORIGIN", library(&own)),
                ("opt/a", "../real/a"),
                "itself",
            ),
            // The kernel resolves a program's links before the loader sees its path.
            (
                runpath("$ORIGIN", program(&own)),
                ("opt/a", "../real/a"),
                UNREACHED,
            ),
        ];
        for (binary, link, expected) in cases {
            let contents = package(vec![("real/a", binary)], &[link]);
            assert_eq!(outcome(&contents, "real/a"), expected, "{contents:?}");
        }
    }
}
