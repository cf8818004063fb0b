//! The declarative `install` rules, which put files into the prefix with no shell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use repack_audit::{Binary, name_of};
use repack_recipe::{Globs, InstallRule};

use crate::error::{Error, Result};
use crate::files::{self, Transfer};

pub(super) struct InstallRules<'a> {
    pub recipe: &'a Path,
    pub work: &'a Path,
    pub prefix: &'a Path,
    pub transfer: Transfer,
    /// Whether editing the file at this path could change no package.
    pub is_irrelevant: &'a dyn Fn(&str) -> bool,
}

/// For each path in the prefix, the file of the work folder that it is.
type Copied<'a> = BTreeMap<String, &'a str>;

impl InstallRules<'_> {
    pub fn apply(&self, rules: &[InstallRule]) -> Result<()> {
        if rules.is_empty() {
            return Ok(());
        }
        let available = files::list(self.work)?;
        let mut copied = Copied::new();
        // Rules may name the prefix, as pkg-config files must.
        let expand = |text: &str| text.replace("${PREFIX}", &self.prefix.to_string_lossy());
        for rule in rules {
            match rule {
                InstallRule::Copy { from, to, links } => {
                    let placed = self.copy(from, to, &available, &mut copied)?;
                    if *links {
                        for path in &placed {
                            self.link_library(path)?;
                        }
                    }
                }
                InstallRule::Link { path, target } => files::link(self.prefix, path, target)?,
                InstallRule::Write { path, text } => {
                    fs_err::write(files::vacate(self.prefix, path)?, expand(text))?
                }
                InstallRule::Edit { files, old, new } => self.edit(files, old, &expand(new))?,
            }
        }
        Ok(())
    }

    /// Returns the new paths.
    fn copy<'a>(
        &self,
        from: &Globs,
        to: &str,
        available: &'a BTreeSet<String>,
        copied: &mut Copied<'a>,
    ) -> Result<Vec<String>> {
        let available: Vec<_> = available.iter().map(String::as_str).collect();
        if let Some(pattern) = from.unmatched(&available).first() {
            let examples = available[..available.len().min(4)].join(", ");
            let cause = format!("the install pattern `{pattern}` matches no file");
            return Err(Error::at(self.recipe, pattern, cause)
                .with_hint(format!("the sources hold paths like {examples}")));
        }
        let mut placed = Vec::new();
        for source in available {
            let Some(below) = from.below_base(source) else {
                continue;
            };
            let path = if to.ends_with('/') {
                format!("{}{below}", to.trim_start_matches("./"))
            } else {
                to.to_owned()
            };
            let earlier = copied.insert(path.clone(), source);
            if let Some(earlier) = earlier.filter(|earlier| !self.are_same_bytes(earlier, source)) {
                let cause = format!("{earlier} and {source} would both become {path}");
                return Err(Error::at(self.recipe, to, cause)
                    .with_hint("end `to` with `/` for a folder, or `exclude` one of them"));
            }
            files::bring(&self.work.join(source), self.prefix, &path, self.transfer)?;
            placed.push(path);
        }
        Ok(placed)
    }

    fn are_same_bytes(&self, first: &str, second: &str) -> bool {
        let sha256 = |path| repack_digest::sha256_of(&self.work.join(path)).ok();
        first == second || sha256(first).is_some_and(|known| Some(known) == sha256(second))
    }

    /// Adds the names that the loader and the linker look for, where the source has neither.
    fn link_library(&self, path: &str) -> Result<()> {
        let file = self.prefix.join(path);
        // The audit reports a damaged library.
        let Ok(Some(binary)) = Binary::read(&file) else {
            return Ok(());
        };
        if !binary.is_library || file.is_symlink() {
            return Ok(());
        }
        let soname = binary
            .soname
            .as_deref()
            .filter(|name| !name.contains('/'))
            .unwrap_or(name_of(path));
        let beside = |name: &str| {
            Path::new(path)
                .with_file_name(name)
                .to_string_lossy()
                .into_owned()
        };
        self.link_unless_present(&beside(soname), path)?;
        if let Some((stem, _)) = soname.split_once(".so.") {
            self.link_unless_present(&beside(&format!("{stem}.so")), &beside(soname))?;
        }
        Ok(())
    }

    fn link_unless_present(&self, link: &str, target: &str) -> Result<()> {
        if self.prefix.join(link).symlink_metadata().is_err() {
            files::link(self.prefix, link, target)?;
        }
        Ok(())
    }

    fn edit(&self, patterns: &Globs, old: &str, new: &str) -> Result<()> {
        let mut has_edited = false;
        for path in files::list(self.prefix)? {
            let file = self.prefix.join(&path);
            if !patterns.matches(&path) || file.is_symlink() || (self.is_irrelevant)(&path) {
                continue;
            }
            let text = fs_err::read_to_string(&file)?;
            if text.contains(old) {
                files::rewrite(self.prefix, &path, text.replace(old, new))?;
                has_edited = true;
            }
        }
        if !has_edited {
            let cause = format!("no file of this `edit` rule contains `{old}`");
            return Err(
                Error::at(self.recipe, old, cause).with_hint("correct the rule, or remove it")
            );
        }
        Ok(())
    }
}
