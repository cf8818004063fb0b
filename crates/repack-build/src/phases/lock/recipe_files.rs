//! The files beside a recipe, as a package stores them.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use repack_http::without_passwords;
use repack_package::{InfoFile, InfoFiles};
use repack_recipe::{NeededFiles, Plan};

use crate::error::Result;
use crate::secrets::JobSecrets;

/// Larger files beside a recipe are sources or packages, which have no place in `info/`.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A folder that has one of these is a channel or a cache.
const DERIVED_MARKS: [&str; 2] = ["noarch/repodata.json", "CACHEDIR.TAG"];
/// They may hold anything for any recipe. A package has the values that it used in their place.
const VARIANT_FILES: [&str; 2] = ["conda_build_config.yaml", "variants.yaml"];
const PRIVATE_KEY_MARK: &[u8] = b" PRIVATE KEY-----";

/// With their secrets masked.
#[derive(Default)]
pub(crate) struct RecipeFiles {
    /// What it takes to render and build the plan again.
    pub needed: InfoFiles,
    /// Those too that merely lie there, by which packages of the first release are compared.
    pub all: InfoFiles,
}

/// The name under which a package knows the recipe itself, even if it was built from another package's copy.
pub(crate) fn recipe_name(plan: &Plan) -> String {
    let name = plan
        .recipe
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    name.trim_end_matches(".template").to_owned()
}

/// Leaves out hidden files, large files and `own_folders`.
fn list(root: &Path, own_folders: &[&Path], obeys_gitignore: bool) -> BTreeSet<String> {
    let own_folders = Vec::from_iter(
        own_folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok()),
    );
    let is_left_out = move |path: &Path| {
        DERIVED_MARKS.iter().any(|mark| path.join(mark).exists())
            || own_folders.iter().any(|folder| folder == path)
    };
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false)
        .hidden(true)
        .parents(obeys_gitignore)
        .git_ignore(obeys_gitignore)
        .git_exclude(obeys_gitignore)
        .filter_entry(move |entry| !is_left_out(entry.path()));
    let is_small = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
    };
    let paths = walk
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(is_small);
    paths
        .filter_map(|path| Some(path.strip_prefix(root).ok()?.to_str()?.to_owned()))
        .collect()
}

fn masked(path: &str, bytes: Vec<u8>, secrets: &JobSecrets) -> Vec<u8> {
    match String::from_utf8(bytes) {
        // A patch quotes other people's text, and must still apply.
        Ok(text) if path.ends_with(".patch") || path.ends_with(".diff") => {
            secrets.in_metadata.mask(&text).into_bytes()
        }
        Ok(text) => without_passwords(&secrets.mask_recipe_file(&text)).into_bytes(),
        Err(binary) => binary.into_bytes(),
    }
}

impl RecipeFiles {
    pub fn read(plan: &Plan, own_folders: &[&Path], secrets: &JobSecrets) -> Result<Self> {
        let mut files = Self::default();
        if plan.format.is_none() {
            return Ok(files);
        }
        let root = fs_err::canonicalize(plan.folder().join("."))?;
        let paths = list(&root, own_folders, false);
        let NeededFiles { essential, named } = NeededFiles::of(plan, &paths);
        // The recipe shows what is usual here: all of its folder may be private, or ignored.
        let own_name = plan
            .recipe
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let usual_readers = fs_err::metadata(&plan.recipe)?.permissions().mode() & 0o044;
        let shared =
            Some(list(&root, own_folders, true)).filter(|shared| shared.contains(&*own_name));
        for path in paths {
            // Another user's file is no reason to fail, unless it is needed.
            let bytes = match fs_err::read(root.join(&path)) {
                Err(_) if !essential.contains(&path) => continue,
                bytes => masked(&path, bytes?, secrets),
            };
            let mode = fs_err::metadata(root.join(&path))?.permissions().mode();
            let is_private = || {
                (usual_readers != 0 && mode & 0o044 == 0)
                    || shared
                        .as_ref()
                        .is_some_and(|shared| !shared.contains(&path))
                    || memchr::memmem::find(&bytes, PRIVATE_KEY_MARK).is_some()
                    || secrets.in_metadata.occur_in(&bytes)
            };
            let is_stand_in =
                VARIANT_FILES.contains(&&*path) || (path == recipe_name(plan) && path != own_name);
            let is_needed = essential.contains(&path)
                || (named.contains(&path) && !is_stand_in && !is_private());
            let file = InfoFile {
                bytes,
                executable: mode & 0o100 != 0,
            };
            if is_needed {
                let name = if path == own_name {
                    recipe_name(plan)
                } else {
                    path.clone()
                };
                files.needed.insert(name, file.clone());
            }
            files.all.insert(path, file);
        }
        Ok(files)
    }
}
