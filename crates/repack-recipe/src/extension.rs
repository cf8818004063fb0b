//! repack's own settings, under `extra/repack`, where other tools ignore them.

use crate::glob::Globs;
use crate::plan::{Allowance, Binaries, InstallRule};
use crate::problem::Result;
use crate::section::Section;

const FORMAT: u64 = 1;

#[derive(Debug, Clone, Default)]
pub(crate) struct Extension {
    pub alternatives: Vec<String>,
    pub install: Vec<InstallRule>,
    allowances: Vec<Allowance>,
    derive_glibc: bool,
    derive_cuda_arch: bool,
    gpu_floor: Option<u32>,
}

impl Extension {
    /// Unknown keys are errors here: no other tool can have meant them.
    pub fn read(extra: &Section, lints: &[&str]) -> Result<Self> {
        let section = extra.section("repack")?;
        if section
            .number("format")?
            .is_some_and(|format| format != FORMAT)
        {
            let cause = format!("is not {FORMAT}, the only one that this repack reads");
            return Err(section.problem("format", cause).remedy("upgrade repack"));
        }
        let mut extension = Self {
            alternatives: section.texts("alternatives")?,
            ..Self::default()
        };
        for entry in section.sections("install")? {
            extension.install.push(install_rule(&entry)?);
        }
        for entry in section.sections("allow")? {
            extension.allowances.push(allowance(&entry, lints)?);
        }
        for what in section.texts("derive")? {
            match what.as_str() {
                "glibc" => extension.derive_glibc = true,
                "cuda_arch" => extension.derive_cuda_arch = true,
                _ => {
                    return Err(section
                        .problem("derive", format!("cannot derive `{what}`"))
                        .remedy("write `glibc` or `cuda_arch`"));
                }
            }
        }
        extension.gpu_floor = gpu_floor(&section)?;
        section.deny_unread()?;
        Ok(extension)
    }

    /// Adds the audit settings; an output gets its recipe's and then its own.
    pub fn apply(&self, binaries: &mut Binaries) {
        binaries.allowances.extend(self.allowances.iter().cloned());
        binaries.derive_glibc |= self.derive_glibc;
        binaries.derive_cuda_arch |= self.derive_cuda_arch;
        binaries.gpu_floor = self.gpu_floor.or(binaries.gpu_floor);
    }
}

/// The value of `key`, which must be a path that stays inside its folder.
pub(crate) fn inner_path(section: &Section, key: &'static str) -> Result<String> {
    let path = section.required(key)?.replace('\\', "/");
    if !leaves_folder(&path) {
        return Ok(path);
    }
    Err(section
        .problem(key, "leaves its folder")
        .remedy("write a relative path without `..`"))
}

/// Whether the path is absolute or has a `..`.
pub(crate) fn leaves_folder(path: &str) -> bool {
    path.starts_with('/') || path.split('/').any(|part| part == "..")
}

fn install_rule(entry: &Section) -> Result<InstallRule> {
    let rule = if entry.raw("from").is_some() {
        InstallRule::Copy {
            from: entry
                .globs("from", Globs::tree)?
                .without(entry.globs("exclude", Globs::tree)?),
            to: inner_path(entry, "to")?,
            links: entry.boolean("links")?.unwrap_or(false),
        }
    } else if entry.get("link").is_some() {
        InstallRule::Link {
            path: inner_path(entry, "link")?,
            target: inner_path(entry, "target")?,
        }
    } else if entry.get("write").is_some() {
        InstallRule::Write {
            path: inner_path(entry, "write")?,
            text: entry.required("text")?,
        }
    } else if entry.get("edit").is_some() {
        InstallRule::Edit {
            files: entry.globs("edit", Globs::tree)?,
            old: entry.required("replace")?,
            new: entry.required("with")?,
        }
    } else {
        return Err(entry
            .problem("from", "is missing")
            .remedy("a rule starts with `from`, `link`, `write` or `edit`"));
    };
    entry.deny_unread()?;
    Ok(rule)
}

fn allowance(entry: &Section, lints: &[&str]) -> Result<Allowance> {
    let lint = entry.required("lint")?;
    if !lints.contains(&lint.as_str()) {
        return Err(entry
            .problem("lint", "names no lint")
            .remedy(format!("the lints are {}", lints.join(", "))));
    }
    // The pattern is stored as text, but a mistake in it is reported here, with its line.
    entry.globs("path", Globs::flat)?;
    let reason = entry.text("reason")?.unwrap_or_default();
    if reason.trim().is_empty() {
        return Err(entry
            .problem("reason", "is missing")
            .remedy("say why the finding is harmless"));
    }
    let path = entry.text("path")?.unwrap_or("*".into());
    entry.deny_unread()?;
    Ok(Allowance { lint, path, reason })
}

fn gpu_floor(section: &Section) -> Result<Option<u32>> {
    let Some(text) = section.text("gpu_floor")? else {
        return Ok(None);
    };
    match text.strip_prefix("sm_").map(str::parse) {
        Some(Ok(capability)) => Ok(Some(capability)),
        _ => Err(section
            .problem("gpu_floor", "is not a GPU target")
            .remedy("write it like `sm_70`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_root_or_a_parent_leaves_the_folder() {
        for path in ["/a", "..", "../a", "a/../b"] {
            assert!(leaves_folder(path), "{path}");
        }
        for path in ["", ".", "./a", "a//b/", "a..b"] {
            assert!(!leaves_folder(path), "{path}");
        }
    }
}
