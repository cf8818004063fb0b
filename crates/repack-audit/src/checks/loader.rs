//! The dynamic loader's search, simulated over a package and its dependencies.

use std::collections::BTreeSet;

use super::Supplier;
use crate::paths::{expand_origin, folder_of, name_of};
use crate::{Binary, Contents, Format};

/// Who has a file.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    Itself,
    Dependency(&'a Supplier),
}

pub(super) enum Lookup<'a> {
    Found(Owner<'a>),
    /// Installed at this path, where the loader does not look.
    Elsewhere(Owner<'a>, &'a str),
    Missing,
}

pub(super) struct Loader<'a> {
    pub contents: &'a Contents,
    pub suppliers: &'a [Supplier],
}

impl<'a> Loader<'a> {
    fn owners(&self) -> impl Iterator<Item = (Owner<'a>, &'a BTreeSet<String>)> {
        let (direct, indirect): (Vec<_>, Vec<_>) = self
            .suppliers
            .iter()
            .partition(|supplier| supplier.is_direct);
        let dependencies = direct
            .into_iter()
            .chain(indirect)
            .map(|supplier| (Owner::Dependency(supplier), &supplier.files));
        [(Owner::Itself, &self.contents.paths)]
            .into_iter()
            .chain(dependencies)
    }

    /// Who has the file or folder that `path` leads to.
    pub fn owner_of(&self, path: &str) -> Option<Owner<'a>> {
        let path = crate::paths::resolve(path, &self.contents.links)?;
        let folder = format!("{path}/");
        let has = |files: &BTreeSet<String>| {
            path.is_empty()
                || files.contains(&path)
                || files
                    .range(folder.clone()..)
                    .next()
                    .is_some_and(|next| next.starts_with(&folder))
        };
        self.owners()
            .find(|(_, files)| has(files))
            .map(|(owner, _)| owner)
    }

    pub fn look_up(&self, path: &str, binary: &Binary, needed: &str) -> Lookup<'a> {
        if let Some(owner) = self.search(path, binary, needed, &mut BTreeSet::new()) {
            return Lookup::Found(owner);
        }
        let same_name = |file: &&String| match binary.format {
            Format::Elf => {
                name_of(file) == name_of(needed)
                    && !file.contains("stubs/")
                    && !file.contains("sysroot/")
            }
            Format::Pe => name_of(file).eq_ignore_ascii_case(needed),
        };
        match self
            .owners()
            .find_map(|(owner, files)| Some((owner, files.iter().find(same_name)?)))
        {
            // Windows searches PATH, which activation and the importing program fill.
            Some((owner, _)) if binary.format == Format::Pe => Lookup::Found(owner),
            Some((owner, file)) => Lookup::Elsewhere(owner, file),
            None => Lookup::Missing,
        }
    }

    /// `$ORIGIN` is the folder that the file was opened through, which may be a link's.
    fn own_folders(&self, path: &str, binary: &Binary) -> Vec<String> {
        let links = self.contents.links.keys().filter(|link| {
            binary.is_library
                && crate::paths::resolve(link, &self.contents.links).as_deref() == Some(path)
        });
        let origins: BTreeSet<_> = links
            .map(String::as_str)
            .chain([path])
            .map(folder_of)
            .collect();
        binary
            .search_path()
            .iter()
            .flat_map(|entry| {
                origins
                    .iter()
                    .filter_map(|origin| expand_origin(entry, origin))
            })
            .collect()
    }

    fn search(
        &self,
        path: &str,
        binary: &Binary,
        needed: &str,
        visited: &mut BTreeSet<String>,
    ) -> Option<Owner<'a>> {
        if binary.format == Format::Pe || !visited.insert(path.to_owned()) {
            return None;
        } else if needed.contains('/') {
            return self.owner_of(&expand_origin(needed, folder_of(path))?);
        }
        // Without a DT_RUNPATH, a library also gets the DT_RPATH of whatever loaded it, up to the
        // program, and a conda-built program's covers `lib`.
        let inherits = binary.is_library && binary.runpath.is_none();
        let mut folders = self
            .own_folders(path, binary)
            .into_iter()
            .chain(inherits.then(|| "lib".to_owned()));
        folders
            .find_map(|folder| self.owner_of(&format!("{folder}/{needed}")))
            .or_else(|| {
                let name = binary.soname.as_deref().unwrap_or(name_of(path));
                let mut parents = self
                    .contents
                    .binaries
                    .iter()
                    .filter(|(_, parent)| parent.needed.iter().any(|child| child == name));
                parents.find_map(|(parent_path, parent)| {
                    let already_loaded = parent.needed.iter().any(|child| child == needed);
                    (already_loaded || (inherits && parent.runpath.is_none()))
                        .then(|| self.search(parent_path, parent, needed, visited))?
                })
            })
    }
}
