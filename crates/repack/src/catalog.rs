//! Finding recipes: by path, under `./recipes`, or in the catalog that is built into the binary.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use include_dir::{Dir, include_dir};
use repack_error::Hinted;
use repack_http::Secrets;
use repack_recipe::find_recipe;

use crate::output::{self, joined};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../recipes");
pub const KNOWN_LIBRARIES: &str = include_str!("../../../recipes/known-libraries.txt");
pub const LOCAL_FOLDER: &str = "recipes";

/// Holds the built-in recipes on disk for as long as the command runs.
#[derive(Default)]
pub struct Catalog(OnceLock<tempfile::TempDir>);

/// The recipes that lie one level under `folder`.
fn recipes_in(folder: &Path) -> Vec<PathBuf> {
    let children = BTreeSet::from_iter(
        std::fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path()),
    );
    children
        .iter()
        .filter(|child| child.is_dir())
        .filter_map(|child| find_recipe(child))
        .collect()
}

/// The folder is gone by the time that the user could look into it.
fn hide_in_messages(folder: &Path) -> std::io::Result<()> {
    let mut names = Secrets::new();
    for path in [folder, &fs_err::canonicalize(folder)?] {
        names.add(&path.to_string_lossy(), "<catalog>");
    }
    output::mask_from_now_on(&names);
    Ok(())
}

/// A recipe of the catalog, whose folder has no others in it.
pub fn built_in(name: &str) -> Result<&'static Dir<'static>> {
    let names = BUILT_IN.dirs().map(|recipe| recipe.path().display());
    let hint = format!("give one of {}", joined(names, ", "));
    let absent = || Hinted::new(format!("the catalog has no `{name}`"), hint);
    Ok(BUILT_IN.get_dir(name).ok_or_else(absent)?)
}

impl Catalog {
    /// The names of the recipes at hand.
    pub fn names(&self) -> BTreeSet<String> {
        let local = recipes_in(LOCAL_FOLDER.as_ref());
        let local = local.iter().filter_map(|recipe| recipe.iter().nth(1));
        local
            .chain(BUILT_IN.dirs().map(|recipe| recipe.path().as_os_str()))
            .map(|name| name.to_string_lossy().into_owned())
            .collect()
    }

    /// The recipe that `argument` names, or all those in that folder.
    pub fn find(&self, argument: &Path) -> Result<Vec<PathBuf>> {
        let named =
            find_recipe(argument).or_else(|| find_recipe(&Path::new(LOCAL_FOLDER).join(argument)));
        let recipes = named.map_or_else(|| recipes_in(argument), |recipe| vec![recipe]);
        if !recipes.is_empty() {
            return Ok(recipes);
        } else if BUILT_IN.get_dir(argument).is_none() {
            bail!(Hinted::new(
                format!("there is no recipe at or called `{}`", argument.display()),
                format!(
                    "give a folder that has a meta.yaml or a recipe.yaml, or one of {}",
                    joined(self.names(), ", ")
                )
            ));
        }
        if self.0.get().is_none() {
            let folder = tempfile::TempDir::with_prefix("repack-catalog-")?;
            BUILT_IN.extract(folder.path())?;
            hide_in_messages(folder.path())?;
            self.0.get_or_init(|| folder);
        }
        Ok(Vec::from_iter(self.0.get().and_then(|folder| {
            find_recipe(&folder.path().join(argument))
        })))
    }

    pub fn is_built_in(&self, recipe: &Path) -> bool {
        self.0
            .get()
            .is_some_and(|folder| recipe.starts_with(folder.path()))
    }

    /// An argument that finds `recipe` again.
    pub fn argument_for(&self, recipe: &Path) -> String {
        let inside = self
            .0
            .get()
            .and_then(|folder| recipe.parent()?.strip_prefix(folder.path()).ok());
        inside.unwrap_or(recipe).display().to_string()
    }
}
