//! The load test: which files are tried, and what a failure means.

use std::io::Read;
use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use rattler_conda_types::package::{PathType, PathsJson};
use repack_audit::{Binary, Finding, Format, Lint, Severity, is_driver_library, name_of};
use repack_package::Provenance;
use repack_process::Runner;

use super::loader::{LoadFailure, Loader};
use super::report::Tested;
use crate::error::Result;
use crate::findings::reason_for;

/// The files that are named like shared libraries. Stubs and sysroots are only ever linked against.
pub(super) fn candidates(listing: &PathsJson) -> Vec<String> {
    let files = listing
        .paths
        .iter()
        .filter(|entry| entry.path_type == PathType::HardLink);
    let paths = files.map(|entry| entry.relative_path.to_string_lossy().into_owned());
    let is_named = |path: &String| {
        path.ends_with(".so") || name_of(path).contains(".so.") || path.ends_with(".dll")
    };
    let is_for_linking = |path: &String| {
        path.split('/')
            .any(|folder| ["stubs", "sysroot"].contains(&folder))
    };
    paths
        .filter(|path| is_named(path) && !is_for_linking(path))
        .collect()
}

fn skipped(path: &str, reason: impl Into<String>) -> Finding {
    Lint::Load.at(path, reason).rated(Severity::Skipped)
}

pub(super) fn skip_all(candidates: &[String], reason: &str) -> Tested {
    let findings = candidates
        .iter()
        .map(|path| skipped(path, reason))
        .collect();
    Tested {
        libraries: candidates.len(),
        findings,
        ..Tested::default()
    }
}

pub(super) struct LoadTest<'a> {
    pub loader: Loader<'a>,
    pub runner: &'a Runner,
    pub prefix: &'a Path,
    pub provenance: &'a Provenance,
    /// Why this machine may be unable to load a healthy library.
    pub shortfall: Option<&'a str>,
}

struct Library<'a> {
    path: &'a str,
    is_python_extension: bool,
}

impl LoadTest<'_> {
    pub async fn run(&self, candidates: &[String], at_once: usize) -> Result<Tested> {
        let libraries: Vec<_> = candidates
            .iter()
            .filter_map(|path| self.library(path))
            .collect();
        let checks = futures::stream::iter(&libraries).map(|library| self.check(library));
        let outcomes: Vec<_> = checks.buffered(at_once).try_collect().await?;
        let findings: Vec<_> = outcomes.into_iter().flatten().collect();
        let not_loaded = findings
            .iter()
            .filter(|finding| finding.lint == Lint::Load)
            .count();
        Ok(Tested {
            loaded: libraries.len() - not_loaded,
            libraries: libraries.len(),
            findings,
            ..Tested::default()
        })
    }

    /// A damaged file, or one that only poses as a library, is tried too: it must fail.
    fn library<'p>(&self, path: &'p str) -> Option<Library<'p>> {
        let file = self.prefix.join(path);
        let is_python_extension = match Binary::read(&file) {
            Ok(Some(binary)) if binary.is_library && binary.format == Format::Elf => {
                binary.is_python_extension
            }
            Ok(None) if poses_as_library(&file) => false,
            Ok(_) => return None,
            Err(_) => false,
        };
        Some(Library {
            path,
            is_python_extension,
        })
    }

    async fn check(&self, library: &Library<'_>) -> Result<Option<Finding>> {
        let path = library.path;
        let allowed = |lint| reason_for(&self.provenance.allowed, lint, path);
        if let Some(reason) = allowed(Lint::Load) {
            return Ok(Some(skipped(
                path,
                format!("the recipe exempts it: {reason}"),
            )));
        } else if library.is_python_extension {
            return Ok(Some(skipped(
                path,
                "only Python can load an extension module; `test/imports` covers it",
            )));
        }
        let file = self.prefix.join(path);
        if let Some(failure) = self
            .loader
            .attempt(&file, Some(&self.prefix.join("lib")), self.runner)
            .await?
        {
            return Ok(Some(self.judge(path, &failure)));
        } else if allowed(Lint::LoadUnaided).is_some() {
            return Ok(None);
        }
        let Some(failure) = self.loader.attempt(&file, None, self.runner).await? else {
            return Ok(None);
        };
        if self
            .provenance
            .relocated
            .iter()
            .any(|relocated| relocated == path)
        {
            let message = format!(
                "is relocated, yet does not load without a search path: {}",
                failure.message()
            );
            return Ok(Some(
                Lint::LoadUnaided.at(path, message).rated(Severity::Error),
            ));
        }
        Ok(Some(Lint::LoadUnaided.at(
            path,
            "loads only from a program whose search path has the prefix's lib",
        )))
    }

    /// A library is not to blame for what the machine lacks.
    fn judge(&self, path: &str, failure: &LoadFailure) -> Finding {
        match (failure, self.shortfall) {
            (LoadFailure::Missing { name, .. }, _)
                if is_driver_library(name) || self.provenance.left_to_machine.contains(name) =>
            {
                skipped(path, format!("needs {name}, which this machine lacks"))
            }
            (LoadFailure::Missing { .. } | LoadFailure::OldGlibc(_), Some(reason)) => {
                skipped(path, reason)
            }
            _ => {
                let prefix = format!("{}/", self.prefix.display());
                let cause = failure
                    .message()
                    .replace(&format!("{prefix}{path}: "), "")
                    .replace(&prefix, "");
                Lint::Load.at(path, format!("does not load: {cause}"))
            }
        }
    }
}

/// Whether a file that is no binary has a library's name, and is not a linker script or GPU code either.
fn poses_as_library(file: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = std::fs::File::open(file)
        .and_then(|file| file.take(4096).read_to_end(&mut start))
        .is_ok();
    let start = String::from_utf8_lossy(&start);
    let name = file.to_string_lossy();
    let is_named = name
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        .ends_with(".so");
    is_read
        && is_named
        && !["\x7fELF", "INPUT", "GROUP"]
            .iter()
            .any(|mark| start.contains(mark))
}
