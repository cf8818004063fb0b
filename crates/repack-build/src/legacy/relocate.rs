//! Rewriting the search paths of the binaries that the recipe wants relocated.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use repack_audit::{Contents, Lint, RelocateError, Relocation, RelocationRequest};
use repack_env::Tool;
use repack_recipe::Output;

use crate::legacy::error::{Error, Result};
use crate::legacy::run::Site;

/// What relocation did to one file.
pub(crate) struct Rewrite {
    pub sha256_before: String,
    pub change: String,
}

impl Site<'_> {
    /// Updates `contents` with the new facts.
    pub fn relocate(
        &self,
        output: &Output,
        contents: &mut Contents,
    ) -> Result<BTreeMap<String, Rewrite>> {
        let (settings, workshop, mut rewrites) = (&output.binaries, self.workshop, BTreeMap::new());
        // patchelf could hide a fault of the vendor's, or trip over it.
        for (path, binary) in contents
            .binaries
            .iter_mut()
            .filter(|(path, binary)| settings.relocate.matches(path) && binary.is_sound())
        {
            let request = RelocationRequest {
                path,
                build_prefix: &self.prefix,
                rpaths: &settings.rpaths,
                keep: &|entry| settings.allowed_search_paths.matches(entry),
                exists: &|path| self.prefix.join(path).exists(),
            };
            let Some(relocation) = Relocation::plan(binary, &request) else {
                continue;
            };
            workshop.reporter.phase("relocate", path);
            let (patchelf, how) = match relocation.needs_patchelf() {
                true => (
                    workshop.wait(workshop.environments.tools.cached(Tool::PATCHELF))?,
                    "by patchelf",
                ),
                false => (PathBuf::new(), "in place"),
            };
            let file = self.prefix.join(path);
            let rewrite = Rewrite {
                sha256_before: repack_package::sha256_of(&file)?,
                change: format!("search path set to `{}` {how}", relocation.search_path),
            };
            *binary = relocation
                .apply(&file, |options| run_patchelf(&patchelf, options, &file))
                .map_err(|error| match error {
                    RelocateError::Io(error) => Error::Io(error),
                    other => Error::Findings {
                        name: output.step.name.clone(),
                        findings: vec![Lint::BadRewrite.at(path, other.to_string())],
                    },
                })?;
            rewrites.insert(path.clone(), rewrite);
        }
        Ok(rewrites)
    }
}

fn run_patchelf(patchelf: &Path, options: &[&str], file: &Path) -> Result<(), RelocateError> {
    let output = Command::new(patchelf).args(options).arg(file).output()?;
    if output.status.success() {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&output.stderr);
    Err(RelocateError::Patchelf(cause.trim().to_owned()))
}
