//! The files under `info/` that may come from the work folder, which a later output's script can change.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use repack_audit::name_of;
use repack_package::{InfoFile, InfoFiles};
use repack_recipe::{Globs, Output, Plan};

use crate::error::{Error, Result};
use crate::files;

struct Found {
    /// What it is called in the package.
    name: String,
    file: PathBuf,
}

/// The licences, and the files that the tests need.
pub(super) fn read(plan: &Plan, output: &Output, work: &Path, prefix: &Path) -> Result<InfoFiles> {
    let recipe_folder = plan.folder().join(".");
    let mut info = InfoFiles::new();
    for licence in &output.about.license_files {
        for found in find_licence(licence, [work, &recipe_folder], prefix, &plan.recipe)? {
            info.insert(format!("licenses/{}", found.name), read_file(&found.file)?);
        }
    }
    for (root, globs) in [
        (recipe_folder.as_path(), &output.test.files),
        (work, &output.test.source_files),
    ] {
        let matches = matching(root, globs)?;
        let names: Vec<_> = matches.iter().map(|found| &found.name).collect();
        if let Some(pattern) = globs.unmatched(&names).first() {
            let cause = format!("the test file `{pattern}` does not exist");
            return Err(Error::at(&plan.recipe, pattern, cause).with_hint(
                "`files` are sought in the recipe's folder, `source_files` in the sources",
            ));
        }
        for found in matches {
            info.insert(format!("test/{}", found.name), read_file(&found.file)?);
        }
    }
    Ok(info)
}

fn read_file(path: &Path) -> Result<InfoFile> {
    let executable = fs_err::metadata(path)?.permissions().mode() & 0o100 != 0;
    Ok(InfoFile {
        bytes: fs_err::read(path)?,
        executable,
    })
}

fn matching(root: &Path, globs: &Globs) -> Result<Vec<Found>> {
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let names = files::list(root)?
        .into_iter()
        .filter(|name| globs.matches(name));
    let matches = names.map(|name| Found {
        file: root.join(&name),
        name,
    });
    Ok(matches.filter(|found| found.file.is_file()).collect())
}

/// From the first of `roots` that has it. A plain path may also lead out of them, as into the prefix.
fn find_licence(
    licence: &Globs,
    roots: [&Path; 2],
    prefix: &Path,
    recipe: &Path,
) -> Result<Vec<Found>> {
    let pattern = licence
        .unmatched::<&str>(&[])
        .first()
        .copied()
        .unwrap_or_default();
    let written = pattern.replace("${PREFIX}", &prefix.to_string_lossy());
    for root in roots {
        let file = root.join(&written);
        if file.is_file() {
            let is_outside = written.starts_with(['/', '.']) || written.contains("..");
            let name = if is_outside {
                name_of(&written)
            } else {
                &written
            };
            return Ok(vec![Found {
                name: name.to_owned(),
                file,
            }]);
        }
        let matches = matching(root, licence)?;
        if !matches.is_empty() {
            return Ok(matches);
        }
    }
    let cause =
        format!("the licence file `{written}` is in neither the sources nor the recipe's folder");
    Err(Error::at(recipe, "license_file", cause).with_hint("correct `license_file`"))
}
