//! The files under `info/` that may come from the work folder, which a later output's script can change.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use repack_audit::name_of;
use repack_package::{InfoFile, InfoFiles};
use repack_recipe::{Globs, Output, Plan, TestFiles};

use super::prefix::Prefix;
use crate::error::{Error, Result};
use crate::files;

const PREFIX: &str = "${PREFIX}";

struct Found {
    /// What it is called in the package.
    name: String,
    file: PathBuf,
}

/// A kind of file that `about` names.
struct Document {
    key: &'static str,
    /// What messages call it.
    noun: &'static str,
    /// Under `info/`.
    folder: &'static str,
}

const LICENCE: Document = Document {
    key: "license_file",
    noun: "licence file",
    folder: "licenses/",
};
const PRELINK_MESSAGE: Document = Document {
    key: "prelink_message",
    noun: "message",
    folder: "prelink_messages/",
};
const README: Document = Document {
    key: "readme",
    noun: "readme",
    folder: "",
};

/// The licences and other documents, and the files that the tests need.
pub(super) fn read(output: &Output, work: &Path, build: &Prefix) -> Result<InfoFiles> {
    let (plan, prefix) = (build.plan, &build.dirs.prefix());
    let recipe_folder = plan.folder().join(".");
    let mut info = InfoFiles::new();
    let about = &output.about;
    for (kind, documents) in [
        (LICENCE, &about.license_files),
        (PRELINK_MESSAGE, &about.prelink_messages),
        (README, &about.readmes),
    ] {
        for document in documents {
            for found in kind.find(document, [work, &recipe_folder], prefix, &plan.recipe)? {
                info.insert(
                    format!("{}{}", kind.folder, found.name),
                    read_file(&found.file, build)?,
                );
            }
        }
    }
    let mut tests = vec![("test".to_owned(), &output.test.files)];
    for (number, entry) in output.test.entries.iter().enumerate() {
        tests.push((format!("tests/{number}"), &entry.files));
    }
    for (folder, files) in tests {
        for found in test_files(plan, files, work)? {
            info.insert(
                format!("{folder}/{}", found.name),
                read_file(&found.file, build)?,
            );
        }
    }
    Ok(info)
}

fn test_files(plan: &Plan, files: &TestFiles, work: &Path) -> Result<Vec<Found>> {
    let mut all = Vec::new();
    for (root, globs) in [
        (plan.folder().join(".").as_path(), &files.from_recipe),
        (work, &files.from_work),
    ] {
        let matches = matching(root, globs)?;
        let names: Vec<_> = matches.iter().map(|found| &found.name).collect();
        // Feedstocks write `!name` for a file that they do not want.
        let unmatched = globs.unmatched(&names);
        if let Some(pattern) = unmatched.iter().find(|pattern| !pattern.starts_with('!')) {
            let cause = format!("the test file `{pattern}` does not exist");
            return Err(Error::at(&plan.recipe, pattern, cause).with_hint(
                "`files` are sought in the recipe's folder, `source_files` in the sources",
            ));
        }
        all.extend(matches);
    }
    Ok(all)
}

/// A script must not get a file into the package that it could not read.
fn read_file(path: &Path, build: &Prefix) -> Result<InfoFile> {
    let scripts = build.dirs.for_scripts();
    let real = fs_err::canonicalize(path)?;
    if build.runner.sandbox().is_private(&real) {
        let cause = format!(
            "{} is private, as a signing key or repack's settings",
            path.display()
        );
        return Err(Error::recipe(&build.plan.recipe, cause)
            .with_hint("leave it out of the recipe's files"));
    }
    if path.starts_with(&scripts)
        && !real.starts_with(&scripts)
        && !build
            .runner
            .sandbox()
            .can_read(&build.confinement()?, &real)
    {
        let cause = format!(
            "{} leads out of the build, to {}",
            path.display(),
            real.display()
        );
        return Err(Error::recipe(&build.plan.recipe, cause)
            .with_hint("if that file belongs in the package, pass it to --allow-read"));
    }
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

fn matching_in_prefix(prefix: &Path, globs: &Globs) -> Result<Vec<Found>> {
    let mut matches = Vec::new();
    for path in files::list(prefix)? {
        if let Some(name) = globs.below_base(&format!("{PREFIX}/{path}")) {
            matches.push(Found {
                name: name.to_owned(),
                file: prefix.join(&path),
            });
        }
    }
    Ok(matches)
}

impl Document {
    /// From the first of `roots` that has it. A plain path may also lead out of them, as into the prefix.
    fn find(
        &self,
        document: &Globs,
        roots: [&Path; 2],
        prefix: &Path,
        recipe: &Path,
    ) -> Result<Vec<Found>> {
        let pattern = document
            .unmatched::<&str>(&[])
            .first()
            .copied()
            .unwrap_or_default();
        let written = pattern.replace(PREFIX, &prefix.to_string_lossy());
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
            let matches = if pattern.starts_with(PREFIX) {
                matching_in_prefix(prefix, document)?
            } else {
                matching(root, document)?
            };
            if !matches.is_empty() {
                return Ok(matches);
            }
        }
        let cause = format!(
            "the {} `{written}` is in neither the sources nor the recipe's folder",
            self.noun
        );
        Err(Error::at(recipe, self.key, cause).with_hint(format!("correct `{}`", self.key)))
    }
}
