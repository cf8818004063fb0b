//! The dynamic loader's search, simulated over a package and its dependencies.

use std::collections::{BTreeMap, BTreeSet};

use crate::contents::Contents;
use crate::facts::{Binary, Format};
use crate::paths::{expand_origin, folder_of, is_only_for_linking, name_of, resolve};
use crate::subject::{Subject, Supplier};
use crate::system::is_provided;

/// The folder that a conda-built program has in its DT_RPATH.
pub(crate) const LIB: &str = "lib";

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
    pub is_delay_loaded: bool,
    pub lookup: Lookup<'a>,
}

/// A binary of the package, as it was opened.
#[derive(Clone, Copy)]
pub(crate) struct Opened<'a> {
    pub path: &'a str,
    pub binary: &'a Binary,
    /// Its own path or a link to it. The folder of this name is its `$ORIGIN`.
    pub name: &'a str,
}

/// A file that a search ended at.
pub(crate) struct Hit<'a> {
    pub owner: Owner<'a>,
    /// With the package's links resolved.
    pub path: String,
}

pub(crate) struct Loader<'a> {
    contents: &'a Contents,
    links_to: BTreeMap<String, Vec<&'a str>>,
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
        Self {
            contents,
            links_to: contents.links_from_other_folders(),
            owners,
        }
    }

    /// Looks up every need of every binary, except those that the machine provides.
    pub fn needed_libraries(&self) -> Vec<NeededLibrary<'a>> {
        let mut libraries = Vec::new();
        for (path, binary) in &self.contents.binaries {
            for name in binary.needed.iter().filter(|name| !is_provided(name)) {
                libraries.push(NeededLibrary {
                    name,
                    needed_by: path,
                    is_delay_loaded: binary.delay_loaded.contains(name),
                    lookup: self.look_up(path, binary, name),
                });
            }
        }
        libraries
    }

    /// Who has the file or folder that `path` leads to.
    pub fn owner_of(&self, path: &str) -> Option<Owner<'a>> {
        Some(self.open(path)?.owner)
    }

    pub fn open(&self, path: &str) -> Option<Hit<'a>> {
        let path = resolve(path, &self.contents.links)?;
        let mut owners = self.owners.iter().copied();
        let owner = owners.find(|owner| has_file_or_folder(self.files_of(*owner), &path))?;
        Some(Hit { owner, path })
    }

    /// The binary by its own path, then through a link in each other folder that has one.
    pub fn ways_to_open(&self, path: &'a str, binary: &'a Binary) -> Vec<Opened<'a>> {
        let mut names = vec![path];
        names.extend(self.links_to.get(path).into_iter().flatten());
        let opened = names.into_iter().map(|name| Opened { path, binary, name });
        opened.collect()
    }

    fn files_of(&self, owner: Owner<'a>) -> &'a BTreeSet<String> {
        match owner {
            Owner::Itself => &self.contents.paths,
            Owner::Dependency(supplier) => &supplier.files,
        }
    }

    fn look_up(&self, path: &'a str, binary: &'a Binary, needed: &str) -> Lookup<'a> {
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

    /// One way to open the binary is enough here; the others have a check of their own.
    fn look_up_elf(&self, path: &'a str, binary: &'a Binary, needed: &str) -> Lookup<'a> {
        for opened in self.ways_to_open(path, binary) {
            if let Some(hit) = self.search(opened, needed) {
                return Lookup::Found(hit.owner);
            }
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

    /// glibc's search for a library that `opened` needs.
    pub fn search(&self, opened: Opened<'a>, needed: &str) -> Option<Hit<'a>> {
        if needed.contains('/') {
            return self.open(&self.expand(opened, needed)?);
        }
        if let Some(hit) = self.search_folders(opened, needed) {
            return Some(hit);
        }
        // What an ancestor needs too is loaded by then, from wherever that one found it.
        self.ancestors(opened)
            .into_iter()
            .filter(|ancestor| needs(ancestor.binary, needed))
            .find_map(|ancestor| self.search_folders(ancestor, needed))
    }

    fn search_folders(&self, opened: Opened<'a>, needed: &str) -> Option<Hit<'a>> {
        let find_in = |folders: Vec<String>| {
            let mut folders = folders.iter();
            folders.find_map(|folder| self.open(&format!("{folder}/{needed}")))
        };
        if let Some(hit) = find_in(self.first_folders(opened)) {
            return Some(hit);
        }
        if !inherits(opened.binary) {
            return None;
        }
        // An ancestor with a DT_RUNPATH adds nothing, but those above it still do.
        self.ancestors(opened)
            .into_iter()
            .filter(|ancestor| ancestor.binary.runpath.is_none())
            .find_map(|ancestor| find_in(self.own_folders(ancestor)))
    }

    /// The folders that are searched whichever binary of the package asked for `opened`.
    fn first_folders(&self, opened: Opened) -> Vec<String> {
        let mut folders = self.own_folders(opened);
        if inherits(opened.binary) {
            folders.push(LIB.to_owned());
        }
        folders
    }

    /// The folders of the prefix that its own search path names.
    fn own_folders(&self, opened: Opened) -> Vec<String> {
        let entries = opened.binary.search_path().into_iter();
        entries
            .filter_map(|entry| self.expand(opened, entry))
            .collect()
    }

    /// The place in the prefix that a path written in `opened` stands for.
    pub fn expand(&self, opened: Opened, written: &str) -> Option<String> {
        match self.contents.under_placeholder(opened.path, written) {
            Some(place) => Some(place.to_owned()),
            None => expand_origin(written, folder_of(opened.name)),
        }
    }

    /// The binaries of the package that may have caused `opened` to be loaded, nearest first.
    fn ancestors(&self, opened: Opened<'a>) -> Vec<Opened<'a>> {
        let mut seen = BTreeSet::from([opened.name]);
        let mut family = vec![opened];
        let mut next = 0;
        while let Some(&child) = family.get(next) {
            for parent in self.parents(child) {
                if seen.insert(parent.name) {
                    family.push(parent);
                }
            }
            next += 1;
        }
        family.split_off(1)
    }

    fn parents(&self, child: Opened) -> Vec<Opened<'a>> {
        let name = child.binary.library_name(child.path);
        let mut parents = Vec::new();
        for (path, binary) in &self.contents.binaries {
            if binary.format == Format::Elf && needs(binary, name) {
                parents.extend(self.ways_to_open(path, binary));
            }
        }
        // A link comes into play only for a parent that looks in its folder.
        if child.name != child.path {
            parents.retain(|parent| self.looks_in(*parent, folder_of(child.name)));
        }
        parents
    }

    fn looks_in(&self, opened: Opened, folder: &str) -> bool {
        let folders = self.first_folders(opened);
        let mut resolved = folders
            .iter()
            .filter_map(|searched| resolve(searched, &self.contents.links));
        resolved.any(|searched| searched == folder)
    }
}

fn needs(binary: &Binary, library: &str) -> bool {
    binary.needed.iter().any(|needed| needed == library)
}

/// Without a DT_RUNPATH, a library also gets the DT_RPATH of whatever loaded it, up to the program.
fn inherits(binary: &Binary) -> bool {
    binary.is_library && binary.runpath.is_none()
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
    fn an_rpath_is_inherited_past_a_parent_with_a_runpath() {
        let path = "$ORIGIN/../opt";
        let cases = [
            (rpath(path, program(&["libmiddle.so"])), "itself"),
            (runpath(path, program(&["libmiddle.so"])), UNREACHED),
            (
                runpath(path, program(&["libmiddle.so", "libown.so"])),
                "itself",
            ),
        ];
        for (top, expected) in cases {
            let binaries = vec![
                ("bin/top", top),
                (
                    "lib/libmiddle.so",
                    runpath("$ORIGIN", library(&["liba.so"])),
                ),
                ("lib/liba.so", library(&["libown.so"])),
            ];
            let contents = package(binaries, &[]);
            assert_eq!(outcome(&contents, "lib/liba.so"), expected, "{contents:?}");
        }
    }

    #[test]
    fn a_path_in_the_build_prefix_counts_only_if_installers_replace_it() {
        let mut contents = package(vec![("bin/a", program(&["/host/opt/libown.so"]))], &[]);
        assert_eq!(outcome(&contents, "bin/a"), UNREACHED);
        contents.placeholders.insert("bin/a".into(), "/host".into());
        assert_eq!(outcome(&contents, "bin/a"), "itself");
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
