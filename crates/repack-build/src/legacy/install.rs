//! The declarative `install` rules, which put files into the prefix with no shell.

use std::collections::BTreeMap;
use std::path::Path;

use repack_audit::Binary;
use repack_recipe::{Globs, InstallRule};

use crate::legacy::error::{Error, Result};
use crate::legacy::prefix::{self, folder_of, name_of};

pub(crate) struct Installer<'a> {
    pub recipe: &'a Path,
    pub work: &'a Path,
    pub prefix: &'a Path,
    /// Whether a script will run, and could write through a hard link to another output's files.
    pub private: bool,
}

impl Installer<'_> {
    pub fn run(&self, rules: &[InstallRule]) -> Result<()> {
        let available = if rules.is_empty() {
            Vec::new()
        } else {
            Vec::from_iter(prefix::list(self.work)?)
        };
        let mut taken = BTreeMap::new();
        // Rules may name the prefix, as pkg-config files must.
        let expand = |text: &str| text.replace("${PREFIX}", &self.prefix.to_string_lossy());
        for rule in rules {
            match rule {
                InstallRule::Copy { from, to, links } => {
                    let placed = self.copy(from, to, &available, &mut taken)?;
                    placed
                        .iter()
                        .filter(|_| *links)
                        .try_for_each(|path| self.link_library(path))?;
                }
                InstallRule::Link { path, target } => prefix::link(self.prefix, path, target)?,
                InstallRule::Write { path, text } => {
                    fs_err::write(prefix::vacate(self.prefix, path)?, expand(text))?
                }
                InstallRule::Edit { files, old, new } => self.edit(files, old, &expand(new))?,
            }
        }
        Ok(())
    }

    fn copy<'a>(
        &self,
        from: &Globs,
        to: &str,
        available: &'a [String],
        taken: &mut BTreeMap<String, &'a str>,
    ) -> Result<Vec<String>> {
        if let Some(pattern) = from.unmatched(available).first() {
            let examples: Vec<_> = available.iter().take(4).map(String::as_str).collect();
            return Err(Error::at(
                self.recipe,
                pattern,
                format!(
                    "the install pattern `{pattern}` matches no file\n  help: the sources hold paths like {}",
                    examples.join(", ")
                ),
            ));
        }
        let mut placed = Vec::new();
        for (source, below) in available
            .iter()
            .filter_map(|source| Some((source, from.below_base(source)?)))
        {
            let path = if to.ends_with('/') {
                format!("{}{below}", to.trim_start_matches("./"))
            } else {
                to.to_owned()
            };
            match taken.insert(path.clone(), source) {
                Some(other) if !self.same_bytes(other, source) => {
                    return Err(Error::at(
                        self.recipe,
                        to,
                        format!(
                            "{other} and {source} would both become {path}\n  help: end `to` with `/` for a folder, or `exclude` one of them"
                        ),
                    ));
                }
                _ => prefix::bring(&self.work.join(source), self.prefix, &path, self.private)?,
            }
            placed.push(path);
        }
        Ok(placed)
    }

    fn same_bytes(&self, first: &str, second: &str) -> bool {
        let digest = |path| repack_package::sha256_of(&self.work.join(path)).ok();
        first == second || digest(first).is_some_and(|known| Some(known) == digest(second))
    }

    /// Adds the names that the loader and the linker look for, where the source has neither.
    fn link_library(&self, path: &str) -> Result<()> {
        let file = self.prefix.join(path);
        // The audit reports a damaged library.
        let Some(binary) = Binary::read(&file)
            .ok()
            .flatten()
            .filter(|binary| binary.is_library && !file.is_symlink())
        else {
            return Ok(());
        };
        let soname = binary
            .soname
            .as_deref()
            .filter(|name| !name.contains('/'))
            .unwrap_or(name_of(path));
        let development = soname
            .split_once(".so.")
            .map(|(stem, _)| format!("{stem}.so"));
        let beside = |name: &str| {
            Path::new(folder_of(path))
                .join(name)
                .to_string_lossy()
                .into_owned()
        };
        for (link, target) in [(beside(soname), path.to_owned())]
            .into_iter()
            .chain(development.map(|name| (beside(&name), beside(soname))))
        {
            if self.prefix.join(&link).symlink_metadata().is_err() {
                prefix::link(self.prefix, &link, &target)?;
            }
        }
        Ok(())
    }

    fn edit(&self, files: &Globs, old: &str, new: &str) -> Result<()> {
        let mut edited = false;
        for path in prefix::list(self.prefix)?
            .iter()
            .filter(|path| files.matches(path) && !self.prefix.join(path).is_symlink())
        {
            let file = self.prefix.join(path);
            let (text, permissions) = (
                fs_err::read_to_string(&file)?,
                fs_err::metadata(&file)?.permissions(),
            );
            if text.contains(old) {
                fs_err::write(prefix::vacate(self.prefix, path)?, text.replace(old, new))?;
                fs_err::set_permissions(file, permissions)?;
                edited = true;
            }
        }
        edited.then_some(()).ok_or_else(|| {
            Error::at(
                self.recipe,
                old,
                format!("no file of this `edit` rule contains `{old}`\n  help: correct the rule, or remove it"),
            )
        })
    }
}
