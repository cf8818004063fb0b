//! Telling an archive's own libraries from its plug-ins, and from copies.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use repack_audit::{Binary, Contents, Format, folder_of, name_of};

use super::places::{KeptFolder, below, library_root, through_folder};

pub(super) fn is_shared_name(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

pub(super) fn is_shared_library(path: &str, binary: &Binary) -> bool {
    binary.is_library
        && binary.format == Format::Elf
        && !binary.is_python_extension
        && is_shared_name(name_of(path))
}

pub(super) struct Libraries<'a> {
    /// The folders whose libraries go into `lib`, where the loader finds them.
    main_folders: BTreeSet<&'a str>,
    /// Those of plug-ins too.
    all_folders: BTreeSet<&'a str>,
    /// The names that some binary is linked to.
    needed: BTreeSet<&'a str>,
    /// For each identical copy, the file that it becomes a link to. A wheel cannot hold links.
    pub copies: BTreeMap<&'a str, &'a str>,
}

impl<'a> Libraries<'a> {
    pub fn of(contents: &'a Contents, unpacked: &Path) -> io::Result<Self> {
        let all_folders = shared_libraries(contents)
            .map(|(path, _)| folder_of(path))
            .collect();
        let main_folders = main_folders(contents, &all_folders);
        let copies = copies(contents, &main_folders, unpacked)?;
        Ok(Self {
            main_folders,
            all_folders,
            needed: contents
                .binaries
                .values()
                .flat_map(|binary| &binary.needed)
                .map(String::as_str)
                .collect(),
            copies,
        })
    }

    pub fn is_main_folder(&self, folder: &str) -> bool {
        self.main_folders.contains(folder)
    }

    /// The folder directly under one of libraries that `path` is in. A host opens its plug-ins by that path.
    pub fn private_folder(&self, path: &str) -> Option<KeptFolder> {
        let mut above = self
            .main_folders
            .iter()
            .rev()
            .copied()
            .chain(library_root(path));
        let (parent, rest) = above.find_map(|folder| Some((folder, below(path, folder)?)))?;
        let (name, _) = rest.split_once('/')?;
        let from = match parent {
            "" => name.to_owned(),
            _ => format!("{parent}/{name}"),
        };
        let holds_one_of = |folders: &BTreeSet<&str>| {
            folders
                .iter()
                .any(|folder| *folder == from || below(folder, &from).is_some())
        };
        // Outside `lib`, a wheel's libraries lie among its Python code, and only a folder with plug-ins is theirs.
        let is_private = library_root(path).is_some() || holds_one_of(&self.all_folders);
        (is_private && !holds_one_of(&self.main_folders)).then(|| KeptFolder {
            from,
            to: format!("lib/{name}"),
        })
    }

    /// Whether only `dlopen` can reach a library that lies beside the main ones: no linker would find that name.
    pub fn is_plug_in(&self, path: &str, binary: &Binary) -> bool {
        let name = binary.library_name(path);
        !name.starts_with("lib") && !self.needed.contains(name)
    }
}

fn shared_libraries(contents: &Contents) -> impl Iterator<Item = (&String, &Binary)> {
    let binaries = contents.binaries.iter();
    binaries.filter(|(path, binary)| is_shared_library(path, binary))
}

/// A folder under other libraries, or under a program's `lib`, holds plug-ins, unless a binary elsewhere is linked to one.
fn main_folders<'a>(contents: &'a Contents, folders: &BTreeSet<&str>) -> BTreeSet<&'a str> {
    let has_program = contents.binaries.values().any(|binary| !binary.is_library);
    let mut main_folders = BTreeSet::new();
    for (path, binary) in shared_libraries(contents) {
        let folder = folder_of(path);
        let is_under_library = folders
            .iter()
            .any(|other| *other != folder && below(folder, other).is_some());
        let is_private = has_program && library_root(path).is_some_and(|root| root != folder);
        let name = binary.library_name(path);
        let needs_it = |(other, binary): (&String, &Binary)| {
            folder_of(other) != folder && binary.needed.iter().any(|needed| needed == name)
        };
        let is_a_stub = through_folder(path, &["stubs"]).is_some();
        if !is_a_stub
            && (!(is_under_library || is_private) || contents.binaries.iter().any(needs_it))
        {
            main_folders.insert(folder);
        }
    }
    main_folders
}

/// For each library in `folders` that has the bytes of another beside it, that other.
fn copies<'a>(
    contents: &'a Contents,
    folders: &BTreeSet<&str>,
    unpacked: &Path,
) -> io::Result<BTreeMap<&'a str, &'a str>> {
    let mut alike = BTreeMap::<_, Vec<&str>>::new();
    for (path, binary) in shared_libraries(contents) {
        let folder = folder_of(path);
        if folders.contains(folder) {
            let likeness = (folder, &binary.soname, binary.file_size);
            alike.entry(likeness).or_default().push(path);
        }
    }
    let mut copies = BTreeMap::new();
    for mut paths in alike.into_values().filter(|paths| paths.len() > 1) {
        // The fullest name keeps the bytes, as in a vendor's own tree.
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        let mut originals = BTreeMap::new();
        for path in paths {
            let original = *originals
                .entry(repack_digest::sha256_of(&unpacked.join(path))?)
                .or_insert(path);
            copies.extend((original != path).then_some((path, original)));
        }
    }
    Ok(copies)
}
