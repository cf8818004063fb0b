//! Rewriting the search paths of the binaries that the recipe wants relocated.

use std::path::Path;

use repack_audit::{Finding, Lint, RelocateError, Relocation, RelocationRequest};
use repack_env::{Tool, Tools};
use repack_package::{Content, FileOrigin, FileStatus, Scanner};
use repack_process::{Inherit, Process, Runner};
use repack_recipe::Output;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::manifest::{Entry, Facts, Manifest};
use crate::parallel;
use crate::task::Task;

#[derive(Clone, Copy)]
pub(crate) struct Relocator<'a> {
    /// The prefix as the binaries name it.
    pub build_prefix: &'a Path,
    pub scanner: &'a Scanner,
    pub tools: &'a Tools,
    pub runner: &'a Runner,
    pub budget: &'a Budget,
}

struct Rewritten {
    path: String,
    entry: Entry,
    finding: Option<Finding>,
}

impl Relocator<'_> {
    /// Gives the manifest of the files under `root` as they are afterwards, and what the user should check.
    pub(super) fn relocate(
        &self,
        output: &Output,
        root: &Path,
        mut manifest: Manifest,
        task: &Task,
    ) -> Result<(Manifest, Vec<Finding>)> {
        let settings = &output.binaries;
        let contents = manifest.contents();
        let links_to = contents.links_from_other_folders();
        let mut planned = Vec::new();
        for (path, binary) in manifest.binaries() {
            // patchelf could hide a fault of the vendor's, or trip over it.
            if !settings.relocate.matches(path) || !binary.is_sound() {
                continue;
            }
            let request = RelocationRequest {
                path,
                links: links_to.get(path).map_or(&[], Vec::as_slice),
                build_prefix: self.build_prefix,
                rpaths: &settings.rpaths,
                keep: &|entry| settings.allowed_search_paths.matches(entry),
                exists: &|path| root.join(path).exists(),
            };
            planned.extend(Relocation::plan(binary, &request).map(|relocation| (path, relocation)));
        }
        let rewritten = parallel::map(planned, self.budget.threads(), |(path, relocation)| {
            let origin = manifest.entries[path].origin.clone();
            self.rewrite(output, root, path, &relocation, origin, task)
        })?;
        let mut findings = Vec::new();
        for file in rewritten {
            manifest.entries.insert(file.path, file.entry);
            findings.extend(file.finding);
        }
        Ok((manifest, findings))
    }

    fn rewrite(
        &self,
        output: &Output,
        root: &Path,
        path: &str,
        relocation: &Relocation,
        origin: Option<FileOrigin>,
        task: &Task,
    ) -> Result<Rewritten> {
        let file = root.join(path);
        let patchelf = if relocation.needs_patchelf() {
            Some(task.wait(self.tools.cached(Tool::PATCHELF))?)
        } else {
            None
        };
        // patchelf holds the whole file in memory, and grows it.
        let memory = if patchelf.is_some() {
            2 * fs_err::metadata(&file)?.len()
        } else {
            0
        };
        let _allowance = self.budget.take(1, |_| memory);
        let _phase = task.begin("relocate", path);
        let run_patchelf = |options: &[&str]| {
            let process = Process::new(patchelf.clone().unwrap_or_default(), Inherit::Nothing)
                .args(options)
                .arg(&file);
            let ran = task
                .wait(self.runner.capture(&process))
                .map_err(std::io::Error::other)?;
            if ran.status.success() {
                Ok(())
            } else {
                Err(RelocateError::Patchelf(ran.stderr.trim().to_owned()))
            }
        };
        let relocated = match relocation.apply(&file, run_patchelf) {
            Ok(relocated) => relocated,
            Err(RelocateError::Io(error)) => return Err(error.into()),
            Err(fault) => {
                return Err(Error::Findings {
                    name: output.step.name.clone(),
                    findings: vec![Lint::BadRewrite.at(path, fault.to_string())],
                });
            }
        };
        let how = if patchelf.is_some() {
            "by patchelf"
        } else {
            "in place"
        };
        let origin = origin.map(|origin| FileOrigin {
            status: if origin.status == FileStatus::Vendor {
                FileStatus::Relocated
            } else {
                origin.status
            },
            change: Some(format!(
                "search path set to `{}` {how}",
                relocation.search_path
            )),
            ..origin
        });
        let moved = "relocation moved the data that is appended to it";
        Ok(Rewritten {
            path: path.to_owned(),
            entry: Entry {
                content: Content::File(self.scanner.scan(&file)?),
                facts: Facts::Binary(Box::new(relocated.binary)),
                origin,
            },
            finding: relocated
                .moved_appended_data
                .then(|| Lint::AppendedData.at(path, moved)),
        })
    }
}
