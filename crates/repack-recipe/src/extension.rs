//! repack's own settings, under `extra/repack`, where other tools ignore them.

use std::path::{Component, Path};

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
    derive: Vec<String>,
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
            return Err(section
                .problem(
                    "format",
                    format!("is not {FORMAT}, the only one that this repack reads"),
                )
                .remedy("upgrade repack"));
        }
        let extension = Self {
            alternatives: section.texts("alternatives")?,
            install: section
                .sections("install")?
                .iter()
                .map(install_rule)
                .collect::<Result<_>>()?,
            allowances: section
                .sections("allow")?
                .iter()
                .map(|entry| allowance(entry, lints))
                .collect::<Result<_>>()?,
            derive: section.texts("derive")?,
            gpu_floor: gpu_floor(&section)?,
        };
        if let Some(unknown) = extension
            .derive
            .iter()
            .find(|what| !["glibc", "cuda_arch"].contains(&what.as_str()))
        {
            return Err(section
                .problem("derive", format!("cannot derive `{unknown}`"))
                .remedy("write `glibc` or `cuda_arch`"));
        }
        section.deny_unread()?;
        Ok(extension)
    }

    /// Adds the audit settings; an output gets its recipe's and then its own.
    pub fn apply(&self, binaries: &mut Binaries) {
        binaries.allowances.extend(self.allowances.iter().cloned());
        binaries.derive_glibc |= self.derive.iter().any(|what| what == "glibc");
        binaries.derive_cuda_arch |= self.derive.iter().any(|what| what == "cuda_arch");
        binaries.gpu_floor = self.gpu_floor.or(binaries.gpu_floor);
    }
}

/// The value of `key`, which must be a path that stays inside its folder.
pub(crate) fn inner_path(section: &Section, key: &'static str) -> Result<String> {
    let path = section.required(key)?.replace('\\', "/");
    if Path::new(&path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Ok(path);
    }
    Err(section
        .problem(key, "leaves its folder")
        .remedy("write a relative path without `..`"))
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
    entry.globs("path", Globs::flat)?;
    let reason = entry
        .text("reason")?
        .filter(|reason| !reason.trim().is_empty());
    let reason = reason.ok_or_else(|| {
        entry
            .problem("reason", "is missing")
            .remedy("say why the finding is harmless")
    })?;
    let path = entry.text("path")?.unwrap_or("*".into());
    entry.deny_unread()?;
    Ok(Allowance { lint, path, reason })
}

fn gpu_floor(section: &Section) -> Result<Option<u32>> {
    let wrong = || {
        section
            .problem("gpu_floor", "is not a GPU target")
            .remedy("write it like `sm_70`")
    };
    let parse = |text: String| {
        text.strip_prefix("sm_")
            .and_then(|number| number.parse().ok())
            .ok_or_else(wrong)
    };
    section.text("gpu_floor")?.map(parse).transpose()
}
