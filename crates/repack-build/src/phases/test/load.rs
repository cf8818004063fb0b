//! The load test: which files are tried, and what a failure means.

use std::io::{self, Read};
use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use repack_audit::{
    Contents, Finding, Format, Lint, Severity, folder_of, has_library_name, is_only_for_linking,
};
use repack_gpu::driver::may_define;
use repack_package::{ListedFile, Provenance};
use repack_process::Runner;

use super::environment::MissingFeature;
use super::failure::{LoadFailure, skipped};
use super::loader::{LoadCommand, Loader};
use super::report::Tested;
use crate::error::Result;
use crate::findings::reason_for;

fn paths_where(listing: &[ListedFile], is_wanted: impl Fn(&ListedFile) -> bool) -> Vec<String> {
    let wanted = listing.iter().filter(|file| is_wanted(file));
    wanted.map(|file| file.path.clone()).collect()
}

/// The files that are named like shared libraries. Stubs and sysroots are only ever linked against.
pub(super) fn candidates(listing: &[ListedFile]) -> Vec<String> {
    paths_where(listing, |file| {
        file.is_file() && has_library_name(&file.path) && !is_only_for_linking(&file.path)
    })
}

pub(super) fn programs(listing: &[ListedFile]) -> Vec<String> {
    paths_where(listing, |file| {
        file.is_file() && folder_of(&file.path) == "bin" && !has_library_name(&file.path)
    })
}

pub(super) fn links(listing: &[ListedFile]) -> Vec<String> {
    paths_where(listing, ListedFile::is_link)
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

#[derive(Clone)]
pub(super) struct LoadTest<'a> {
    pub loader: Loader<'a>,
    /// For Python's extension modules. Without one, they are left to the package's tests.
    pub python: Option<&'a LoadCommand>,
    pub runner: &'a Runner,
    pub prefix: &'a Path,
    pub provenance: &'a Provenance,
    /// The package's symbolic links.
    pub links: &'a [String],
    pub has_tests: bool,
    /// Why this machine may be unable to load a healthy library.
    pub shortfall: Option<&'a MissingFeature>,
}

struct Library<'a> {
    path: &'a str,
    /// Each gives it another `$ORIGIN`.
    links: Vec<&'a str>,
    is_python_extension: bool,
}

impl LoadTest<'_> {
    pub async fn run(&self, candidates: &[String], at_once: usize) -> Result<Tested> {
        let mut paths = [candidates, self.links].concat();
        // A link script may have removed one.
        paths.retain(|path| self.prefix.join(path).exists());
        let contents = Contents::read(self.prefix, &paths)?;
        let mut links_to = contents.links_from_other_folders();
        let mut libraries = Vec::new();
        for path in candidates
            .iter()
            .filter(|path| self.is_tried(path, &contents))
        {
            let binary = contents.binaries.get(path);
            libraries.push(Library {
                path,
                links: links_to.remove(path).unwrap_or_default(),
                is_python_extension: binary.is_some_and(|binary| binary.is_python_extension),
            });
        }
        let checks = futures::stream::iter(&libraries).map(|library| self.check(library));
        let outcomes: Vec<_> = checks.buffered(at_once).try_collect().await?;
        let findings: Vec<_> = outcomes.into_iter().flatten().collect();
        let not_loaded = findings
            .iter()
            .filter(|finding| finding.lint != Lint::LoadUnaided)
            .count();
        Ok(Tested {
            loaded: libraries.len() - not_loaded,
            libraries: libraries.len(),
            findings,
            ..Tested::default()
        })
    }

    /// Finds the programs that would end with a symbol lookup error.
    pub async fn trace_programs(&self, programs: &[String]) -> Result<Vec<Finding>> {
        let mut paths = programs.to_vec();
        paths.retain(|path| {
            self.prefix.join(path).exists()
                && reason_for(&self.provenance.allowed, Lint::Load, path).is_none()
        });
        let mut findings = Vec::new();
        for (path, binary) in &Contents::read(self.prefix, &paths)?.binaries {
            // Any other loader, or none, would run the program.
            let is_traceable = binary.interpreter.as_deref().is_some_and(|loader| {
                loader.starts_with("/lib")
                    && loader.contains("/ld-linux")
                    && Path::new(loader).exists()
            });
            if !is_traceable {
                continue;
            }
            let file = self.prefix.join(path);
            match self.loader.undefined_in(&file, self.runner).await {
                Ok(None) => {}
                Ok(Some(symbol)) => {
                    let message =
                        format!("needs the symbol {symbol}, which none of its libraries has");
                    findings.push(Lint::Load.at(path, message));
                }
                Err(error) => findings.push(skipped(path, format!("cannot be traced: {error}"))),
            }
        }
        Ok(findings)
    }

    /// A damaged file, or one that only poses as a library, is tried too: it must fail.
    fn is_tried(&self, path: &str, contents: &Contents) -> bool {
        if let Some(binary) = contents.binaries.get(path) {
            return binary.is_library && binary.format == Format::Elf;
        }
        let is_damaged = contents.unreadable.contains_key(path) || !contents.paths.contains(path);
        is_damaged || poses_as_library(&self.prefix.join(path))
    }

    async fn check(&self, library: &Library<'_>) -> Result<Option<Finding>> {
        let path = library.path;
        let allowed = |lint| reason_for(&self.provenance.allowed, lint, path);
        if let Some(reason) = allowed(Lint::Load) {
            return Ok(Some(skipped(
                path,
                format!("the recipe exempts it: {reason}"),
            )));
        } else if let Some(python) = self.python.filter(|_| library.is_python_extension) {
            let in_python = Self {
                loader: Loader::Native(python),
                ..self.clone()
            };
            return match in_python.attempt_aided(path).await? {
                Some(failure) => Ok(Some(in_python.judge(path, &failure).await?)),
                None => Ok(None),
            };
        } else if library.is_python_extension {
            let rest = match self.has_tests {
                true => "so that is left to the package's tests",
                false => "and the package has no test that imports it",
            };
            return Ok(Some(skipped(
                path,
                format!("only Python can load an extension module, {rest}"),
            )));
        }
        if let Some(failure) = self.attempt_aided(path).await? {
            return Ok(Some(self.judge(path, &failure).await?));
        }
        if allowed(Lint::UnreachableThroughLink).is_none() {
            for link in &library.links {
                if let Some(failure) = self.attempt_aided(link).await? {
                    let message = format!(
                        "opened as {link}, it does not load: {}",
                        self.cause(link, &failure)
                    );
                    return Ok(Some(Lint::UnreachableThroughLink.at(path, message)));
                }
            }
        }
        if allowed(Lint::LoadUnaided).is_some() {
            return Ok(None);
        }
        self.check_unaided(library).await
    }

    /// As a program that conda built would open it.
    async fn attempt_aided(&self, name: &str) -> io::Result<Option<LoadFailure>> {
        let file = self.prefix.join(name);
        self.loader
            .attempt(&file, Some(&self.prefix.join("lib")), self.runner)
            .await
    }

    async fn check_unaided(&self, library: &Library<'_>) -> Result<Option<Finding>> {
        let path = library.path;
        let is_relocated = self.provenance.relocated.iter().any(|file| file == path);
        for &name in [path].iter().chain(&library.links) {
            let file = self.prefix.join(name);
            let Some(failure) = self.loader.attempt(&file, None, self.runner).await? else {
                continue;
            };
            if !is_relocated {
                let message = "loads only from a program whose search path has the prefix's lib";
                return Ok(Some(Lint::LoadUnaided.at(name, message)));
            }
            let message = format!(
                "is relocated, yet does not load without a search path: {}",
                self.cause(name, &failure)
            );
            let severity = if name == path {
                Severity::Error
            } else {
                Severity::Warning
            };
            return Ok(Some(Lint::LoadUnaided.at(name, message).rated(severity)));
        }
        Ok(None)
    }

    /// The loader's words, without the test's own folder.
    fn cause(&self, name: &str, failure: &LoadFailure) -> String {
        let prefix = format!("{}/", self.prefix.display());
        let message = failure.message().replace(&format!("{prefix}{name}: "), "");
        message.replace(&prefix, "")
    }

    /// The reason for a skip, if `failure` is due to what this machine lacks.
    fn excuse(&self, failure: &LoadFailure) -> Option<String> {
        if let Some(reason) = failure.excuse(&self.provenance.left_to_machine) {
            return Some(reason);
        }
        match (failure, self.shortfall) {
            (LoadFailure::Missing { .. }, Some(MissingFeature::Dependencies(reason))) => {
                Some(reason.clone())
            }
            (
                LoadFailure::Glibc(_),
                Some(
                    MissingFeature::Glibc(reason)
                    | MissingFeature::Driver(reason)
                    | MissingFeature::Dependencies(reason),
                ),
            ) => Some(reason.clone()),
            _ => None,
        }
    }

    /// A library is not to blame for what the machine lacks, but that must not hide its own faults.
    async fn judge(&self, path: &str, failure: &LoadFailure) -> io::Result<Finding> {
        let blame = |failure| {
            Lint::Load.at(
                path,
                format!("does not load: {}", self.cause(path, failure)),
            )
        };
        let Some(reason) = self.excuse(failure) else {
            return Ok(blame(failure));
        };
        let traced = self
            .loader
            .trace(
                &self.prefix.join(path),
                &self.prefix.join("lib"),
                self.runner,
            )
            .await?;
        let may_be_supplied = |symbol: &str| {
            traced.iter().any(|failure| matches!(failure, LoadFailure::Missing { name, .. } if may_define(name, symbol)))
        };
        let own_fault = traced.iter().find(|failure| match failure {
            LoadFailure::Undefined { symbol, .. } => !may_be_supplied(symbol),
            _ => self.excuse(failure).is_none(),
        });
        Ok(own_fault.map_or_else(|| skipped(path, reason), blame))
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
