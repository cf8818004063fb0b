//! Opening one shared library with RTLD_NOW, in a process of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use repack_process::{Captured, Inherit, Process, Runner};

const DEFAULT_SECONDS: u64 = 30;
/// What the load command prints on success. A status cannot tell: an initializer may call `exit(0)`.
pub const LOADED: &str = "repack: loaded";

/// A command that loads the library named after it, and prints why if it cannot.
#[derive(Debug, Clone)]
pub struct LoadCommand {
    pub program: PathBuf,
    pub args: Vec<String>,
}

pub(super) enum Loader<'a> {
    Native(&'a LoadCommand),
    Aarch64 { qemu: PathBuf, sysroot: PathBuf },
}

/// Why a library does not load.
#[derive(Debug, PartialEq)]
pub(super) enum LoadFailure {
    /// The dynamic loader cannot find the library `name`.
    Missing {
        name: String,
        message: String,
    },
    /// It needs symbol versions that this machine's glibc lacks.
    OldGlibc(String),
    Other(String),
}

impl LoadFailure {
    /// The dynamic loader has no codes, so its words must give the kind.
    fn of(message: &str) -> Self {
        if let Some((before, _)) = message.split_once(": cannot open shared object file") {
            let name = before.rsplit(' ').next().unwrap_or(before);
            Self::Missing {
                name: name.to_owned(),
                message: message.to_owned(),
            }
        } else if blames_glibc(message) {
            Self::OldGlibc(message.to_owned())
        } else {
            Self::Other(message.to_owned())
        }
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Missing { message, .. } | Self::OldGlibc(message) | Self::Other(message) => {
                message
            }
        }
    }
}

/// Whether `output` has the dynamic loader's complaint about a version of glibc.
pub(super) fn blames_glibc(output: &str) -> bool {
    output.contains("GLIBC_")
}

impl Loader<'_> {
    /// `None` if `file` loads. `search` is a folder for the loader's search path.
    pub async fn attempt(
        &self,
        file: &Path,
        search: Option<&Path>,
        runner: &Runner,
    ) -> io::Result<Option<LoadFailure>> {
        let process = self.process(file, search)?.in_folder("/".as_ref());
        let chosen = runner.environ().get("REPACK_LOAD_TIMEOUT");
        let seconds = chosen
            .and_then(|seconds| seconds.parse().ok())
            .unwrap_or(DEFAULT_SECONDS);
        match tokio::time::timeout(Duration::from_secs(seconds), runner.capture(&process)).await {
            Ok(ran) => Ok(self.failure(&ran?)),
            Err(_) => Ok(Some(LoadFailure::Other(format!(
                "it timed out after {seconds} s"
            )))),
        }
    }

    fn process(&self, file: &Path, search: Option<&Path>) -> io::Result<Process> {
        match self {
            Self::Native(command) => {
                let process = Process::new(&command.program, Inherit::Nothing)
                    .args(&command.args)
                    .arg(file);
                Ok(match search {
                    Some(folder) => process.variable("LD_LIBRARY_PATH", folder),
                    None => process,
                })
            }
            // glibc's libc.so.6 is also a program, so the library can be preloaded into it with no compiler.
            Self::Aarch64 { qemu, sysroot } => {
                let libraries = sysroot.join("lib64");
                let folders = std::env::join_paths(search.into_iter().chain([libraries.as_path()]))
                    .map_err(io::Error::other)?;
                Ok(Process::new(qemu, Inherit::Nothing)
                    .args(["-E", "LD_BIND_NOW=1"])
                    .arg(libraries.join("ld-linux-aarch64.so.1"))
                    .arg("--library-path")
                    .arg(folders)
                    .arg("--preload")
                    .arg(file)
                    .arg(libraries.join("libc.so.6")))
            }
        }
    }

    fn failure(&self, ran: &Captured) -> Option<LoadFailure> {
        let has_loaded = match self {
            Self::Native(_) => ran.stderr.contains(LOADED),
            // A preload that fails is only a warning to the dynamic loader.
            Self::Aarch64 { .. } => {
                ran.status.success() && !ran.stderr.contains("cannot be preloaded")
            }
        };
        match (ran.status.code(), ran.stderr.lines().last()) {
            _ if has_loaded => None,
            (Some(_), Some(line)) => Some(LoadFailure::of(line)),
            (Some(code), None) => Some(LoadFailure::Other(format!(
                "it ended the process with status {code}"
            ))),
            (None, _) => Some(LoadFailure::Other(format!(
                "it crashed with {}",
                ran.status
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_words_give_the_kind_of_failure() {
        let missing = "error while loading shared libraries: libcuda.so.1: cannot open shared object file: No such file";
        let old = "/lib/libc.so.6: version `GLIBC_2.38' not found (required by liba.so)";
        let other = "liba.so: undefined symbol: answer";
        for (message, expected) in [
            (
                missing,
                LoadFailure::Missing {
                    name: "libcuda.so.1".into(),
                    message: missing.into(),
                },
            ),
            (old, LoadFailure::OldGlibc(old.into())),
            (other, LoadFailure::Other(other.into())),
        ] {
            assert_eq!(LoadFailure::of(message), expected);
        }
    }
}
