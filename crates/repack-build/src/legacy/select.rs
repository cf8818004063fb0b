//! Filling the prefix for one output, and choosing its files.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use repack_audit::{Finding, Lint};
use repack_recipe::{FileScope, Output, Step};

use crate::legacy::error::{Error, Result};
use crate::legacy::prefix;
use crate::legacy::resolve::{Resolved, Solved};
use crate::legacy::run::Site;

/// The files that a stage made, set aside for its outputs.
pub(crate) struct Staged {
    folder: PathBuf,
    pub files: BTreeSet<String>,
}

impl Site<'_> {
    pub fn stage(&self, index: usize, step: &Step, solved: &Solved, work: &Path) -> Result<Staged> {
        let before = self.reset(step, solved, step.script.is_some())?;
        self.run(step, solved, None, work)?;
        let staged = Staged {
            folder: self.scratch.join(format!("stage-{index}")),
            files: &prefix::list(&self.prefix)? - &before,
        };
        staged.files.iter().try_for_each(|path| {
            prefix::bring(&self.prefix.join(path), &staged.folder, path, false)
        })?;
        Ok(staged)
    }

    /// Installing the host environment can take longer than the build, so it is left out if it cannot matter.
    fn needs_host(&self, output: &Output, solved: &Solved) -> Result<bool> {
        if output.step.script.is_some()
            || self.has_python(&output.step, solved)
            || !output.always_include.is_empty()
        {
            return Ok(true);
        }
        let records = solved
            .in_prefix(&output.step)
            .iter()
            .filter(|_| output.scope == FileScope::Prefix);
        let lists = self.workshop.wait(futures::future::try_join_all(
            records.map(|record| self.workshop.environments.info.files_of(record)),
        ))?;
        Ok(lists
            .iter()
            .flatten()
            .any(|path| output.files.matches(path)))
    }

    /// The output's files, sorted, in the prefix.
    pub fn select(
        &self,
        output: &Output,
        resolved: &Resolved,
        staged: Option<&Staged>,
        work: &Path,
    ) -> Result<(Vec<String>, Vec<Finding>)> {
        let (step, solved) = (&output.step, &resolved.solved);
        let installed = self.reset(step, solved, self.needs_host(output, solved)?)?;
        let mut inherited = BTreeSet::new();
        if let Some(staged) =
            staged.filter(|_| output.scope != FileScope::Own || step.makes_files())
        {
            staged.files.iter().try_for_each(|path| {
                prefix::bring(
                    &staged.folder.join(path),
                    &self.prefix,
                    path,
                    step.script.is_some(),
                )
            })?;
            inherited.clone_from(&staged.files);
        }
        self.run(step, solved, Some(&resolved.finalized), work)?;

        let is_foreign = |path: &String| installed.contains(path) && !inherited.contains(path);
        let is_candidate = |path: &String| match output.scope {
            FileScope::Own => !installed.contains(path) && !inherited.contains(path),
            FileScope::New => !is_foreign(path),
            FileScope::Prefix => true,
        };
        let is_taken = |path: &String| {
            !prefix::is_omitted(path)
                && ((is_candidate(path) && output.files.matches(path))
                    || output.always_include.matches(path))
        };
        let mut files: Vec<_> = prefix::list(&self.prefix)?
            .into_iter()
            .filter(is_taken)
            .collect();
        let foreign = files
            .iter()
            .filter(|path| is_foreign(path) && !output.always_include.matches(path));
        let mut findings: Vec<_> = foreign
            .map(|path| {
                Lint::DependencyFile.at(
                    path,
                    format!(
                        "belongs to a host dependency, and `files` packages it into {}",
                        step.name
                    ),
                )
            })
            .collect();
        findings.extend(output.files.unmatched(&files).iter().map(|pattern| {
            Lint::UnmatchedPattern.at(pattern, format!("matches no file for {}", step.name))
        }));
        if let Some(path) = files.iter().find(|path| path.starts_with("info/")) {
            return Err(Error::recipe(
                &self.plan.recipe,
                format!(
                    "{path} lies in `info`, which holds a package's metadata\n  help: install it elsewhere, such as share/info"
                ),
            ));
        }

        for (path, text) in &output.link_scripts {
            let place = prefix::vacate(&self.prefix, path)?;
            fs_err::write(&place, text)?;
            fs_err::set_permissions(place, PermissionsExt::from_mode(0o755))?;
            files.push(path.clone());
        }
        let is_module = |path: &&str| {
            path.ends_with(".py")
                && !path.starts_with("bin/")
                && !output.placeholders.skip_pyc.matches(path)
        };
        let modules: Vec<_> = files.iter().map(String::as_str).filter(is_module).collect();
        if !modules.is_empty() && !output.is_noarch() && self.has_python(step, solved) {
            files.extend(self.compile_python(&modules)?);
        }
        files.sort();
        files.dedup();
        prefix::make_links_relative(&self.prefix, &files)?;
        self.check_expected_contents(output, &files)?;
        Ok((files, findings))
    }

    fn check_expected_contents(&self, output: &Output, files: &[String]) -> Result<()> {
        let missing = output
            .test
            .must_contain
            .unmatched(files)
            .first()
            .map(|pattern| format!("nothing that matches `{pattern}`"));
        let unwanted = || {
            files
                .iter()
                .find(|path| output.test.must_not_contain.matches(path))
                .cloned()
        };
        missing.or_else(unwanted).map_or(Ok(()), |what| {
            Err(Error::at(
                &self.plan.recipe,
                "package_contents",
                format!(
                    "{} contains {what}, against its `package_contents` test",
                    output.step.name
                ),
            ))
        })
    }
}
