//! The load harness: each shared library is opened with RTLD_NOW in a process of its own.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use rattler_conda_types::Subdir;
use rattler_conda_types::package::{PathType, PathsJson};
use repack_audit::{Binary, Finding, Format, Lint, Severity, is_driver_library};
use repack_env::Tool;
use repack_package::{Info, Provenance};
use tokio::process::Command;

use super::{Tested, Trial, Verdict};
use crate::legacy::error::{Error, Result};
use crate::legacy::findings::reason_for;
use crate::legacy::prefix::name_of;
use crate::legacy::workshop::{Workshop, this_platform};

const DEFAULT_SECONDS: u64 = 30;
/// What the load command prints on success. A status cannot tell: an initializer may call `exit(0)`.
pub const LOADED: &str = "repack: loaded";

enum Loader {
    Native,
    Qemu(PathBuf),
    Absent(String),
}

pub(super) struct Harness<'a> {
    workshop: &'a Workshop,
    loader: Loader,
    /// The files that are named like shared libraries.
    candidates: Vec<String>,
    provenance: Provenance,
}

impl Workshop {
    pub(super) fn load_harness(&self, info: &Info, trial: Trial) -> Result<Harness<'_>> {
        let listed = info
            .json::<PathsJson>("paths.json")
            .map_err(Error::package(trial.file))?
            .map(|listing| listing.paths)
            .unwrap_or_default();
        let files = listed
            .iter()
            .filter(|entry| entry.path_type == PathType::HardLink)
            .map(|entry| entry.relative_path.to_string_lossy().into_owned());
        // Stubs and sysroots are only ever linked against.
        let is_loadable = |path: &String| {
            !path
                .split('/')
                .any(|folder| ["stubs", "sysroot"].contains(&folder))
        };
        let candidates: Vec<_> = files
            .filter(|path| {
                path.ends_with(".so") || name_of(path).contains(".so.") || path.ends_with(".dll")
            })
            .filter(is_loadable)
            .collect();
        let qemu = self
            .on_path("qemu-aarch64")
            .or(self.on_path("qemu-aarch64-static"));
        let loader = match (trial.platform, qemu) {
            (platform, _) if platform == this_platform() => Loader::Native,
            (Subdir::LinuxAarch64, Some(qemu)) if !candidates.is_empty() => Loader::Qemu(qemu),
            (Subdir::LinuxAarch64, _) => {
                Loader::Absent("linux-aarch64 libraries need qemu-aarch64 on PATH".into())
            }
            (platform, _) => Loader::Absent(format!(
                "{platform} libraries cannot be loaded on this machine"
            )),
        };
        Ok(Harness {
            workshop: self,
            loader,
            candidates,
            provenance: info
                .provenance()
                .map_err(Error::package(trial.file))?
                .unwrap_or_default(),
        })
    }
}

/// Whether a file that is no binary has a library's name, and is not a linker script or GPU code either.
fn poses_as_library(file: &Path) -> bool {
    let mut start = Vec::new();
    let is_read = std::fs::File::open(file)
        .and_then(|file| file.take(4096).read_to_end(&mut start))
        .is_ok();
    let is_named = file
        .to_string_lossy()
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        .ends_with(".so");
    is_read
        && is_named
        && !["\x7fELF", "INPUT", "GROUP"]
            .iter()
            .any(|mark| String::from_utf8_lossy(&start).contains(mark))
}

fn skipped(path: &str, reason: impl Into<String>) -> Finding {
    Lint::Load.at(path, reason).rated(Severity::Skipped)
}

impl Harness<'_> {
    pub fn cannot_run(&self) -> Option<&str> {
        if let Loader::Absent(reason) = &self.loader {
            Some(reason)
        } else {
            None
        }
    }

    pub fn skip_all(&self, reason: &str, scripts: Verdict) -> Tested {
        Tested {
            scripts,
            loaded: 0,
            libraries: self.candidates.len(),
            findings: self
                .candidates
                .iter()
                .map(|path| skipped(path, reason))
                .collect(),
        }
    }

    /// `shortfall` says why this machine may be unable to load a healthy library.
    pub fn run(&self, prefix: &Path, shortfall: Option<&str>) -> Result<Tested> {
        let read = |path: &'_ String| match Binary::read(&prefix.join(path)) {
            Ok(Some(binary)) => {
                (binary.is_library && binary.format == Format::Elf).then(|| (path.clone(), binary))
            }
            Ok(None) if !poses_as_library(&prefix.join(path)) => None,
            _ => Some((path.clone(), Binary::default())),
        };
        let libraries: Vec<_> = self.candidates.iter().filter_map(read).collect();
        let sysroot = match self.loader {
            Loader::Qemu(_) => self.workshop.wait(
                self.workshop
                    .environments
                    .tools
                    .cached(Tool::AARCH64_SYSROOT),
            )?,
            _ => PathBuf::new(),
        };
        let checks = futures::stream::iter(&libraries)
            .map(|(path, binary)| self.check(prefix, &sysroot, path, binary, shortfall));
        let outcomes: Vec<_> = self.workshop.wait(
            checks
                .buffered(std::thread::available_parallelism().map_or(1, usize::from))
                .try_collect(),
        )?;
        let loaded = outcomes
            .iter()
            .filter(|finding| {
                finding
                    .as_ref()
                    .is_none_or(|finding| finding.lint != Lint::Load)
            })
            .count();
        Ok(Tested {
            scripts: Verdict::Nothing,
            loaded,
            libraries: libraries.len(),
            findings: outcomes.into_iter().flatten().collect(),
        })
    }

    async fn check(
        &self,
        prefix: &Path,
        sysroot: &Path,
        path: &str,
        binary: &Binary,
        shortfall: Option<&str>,
    ) -> Result<Option<Finding>> {
        let allowed = |lint| reason_for(&self.provenance.allowed, lint, path);
        if let Some(reason) = allowed(Lint::Load) {
            return Ok(Some(skipped(
                path,
                format!("the recipe exempts it: {reason}"),
            )));
        } else if binary.is_python_extension {
            return Ok(Some(skipped(
                path,
                "only Python can load an extension module; `test/imports` covers it",
            )));
        }
        let file = prefix.join(path);
        if let Some(cause) = self
            .attempt(&file, Some(&prefix.join("lib")), sysroot)
            .await?
        {
            let cause = cause
                .replace(&format!("{}: ", file.display()), "")
                .replace(&format!("{}/", prefix.display()), "");
            let absent = cause
                .split_once(": cannot open shared object file")
                .and_then(|(before, _)| before.rsplit(' ').next());
            let is_for_the_machine = |name: &&str| {
                is_driver_library(name)
                    || self
                        .provenance
                        .left_to_machine
                        .iter()
                        .any(|known| known == name)
            };
            return Ok(Some(match (absent.filter(is_for_the_machine), shortfall) {
                (Some(name), _) => skipped(path, format!("needs {name}, which this machine lacks")),
                (_, Some(reason)) if absent.is_some() || cause.contains("GLIBC_") => {
                    skipped(path, reason)
                }
                _ => Lint::Load.at(path, format!("does not load: {cause}")),
            }));
        }
        let unaided = self
            .attempt(&file, None, sysroot)
            .await?
            .filter(|_| allowed(Lint::LoadUnaided).is_none());
        Ok(unaided.map(|cause| {
            match self
                .provenance
                .relocated
                .iter()
                .any(|relocated| relocated == path)
            {
                true => Lint::LoadUnaided
                    .at(
                        path,
                        format!("is relocated, yet does not load without a search path: {cause}"),
                    )
                    .rated(Severity::Error),
                false => Lint::LoadUnaided.at(
                    path,
                    "loads only from a program whose search path has the prefix's lib",
                ),
            }
        }))
    }

    /// Why `file` does not load, if it does not.
    async fn attempt(
        &self,
        file: &Path,
        search: Option<&Path>,
        sysroot: &Path,
    ) -> Result<Option<String>> {
        let access = &self.workshop.access;
        let mut command = Command::new(if let Loader::Qemu(qemu) = &self.loader {
            qemu
        } else {
            &access.load_command[0]
        });
        command
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::null())
            .kill_on_drop(true);
        if let Loader::Qemu(_) = self.loader {
            // glibc's libc.so.6 is also a program, so the library can be preloaded into it with no compiler.
            let folders = std::env::join_paths(
                search
                    .map(Path::to_owned)
                    .into_iter()
                    .chain([sysroot.join("lib64")]),
            )
            .map_err(std::io::Error::other)?;
            command
                .args(["-E", "LD_BIND_NOW=1"])
                .arg(sysroot.join("lib64/ld-linux-aarch64.so.1"))
                .arg("--library-path")
                .arg(folders);
            command
                .arg("--preload")
                .arg(file)
                .arg(sysroot.join("lib64/libc.so.6"));
        } else {
            command
                .args(&access.load_command[1..])
                .arg(file)
                .envs(search.map(|folder| ("LD_LIBRARY_PATH", folder)));
        }
        let seconds = access
            .environ
            .get("REPACK_LOAD_TIMEOUT")
            .and_then(|seconds| seconds.parse().ok())
            .unwrap_or(DEFAULT_SECONDS);
        let Ok(output) = tokio::time::timeout(Duration::from_secs(seconds), command.output()).await
        else {
            return Ok(Some(format!("it timed out after {seconds} s")));
        };
        let output = output?;
        let said = String::from_utf8_lossy(&output.stderr);
        Ok(match (output.status.code(), said.lines().last()) {
            _ if said.contains(LOADED) => None,
            (Some(0), _)
                if matches!(self.loader, Loader::Qemu(_))
                    && !said.contains("cannot be preloaded") =>
            {
                None
            }
            (Some(_), Some(line)) => Some(line.to_owned()),
            (Some(code), None) => Some(format!("it ended the process with status {code}")),
            (None, _) => Some(format!("it crashed with {}", output.status)),
        })
    }
}
