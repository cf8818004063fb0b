//! Opening one shared library with RTLD_NOW, in a process of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use repack_process::{Captured, Inherit, Process, Runner};

const DEFAULT_SECONDS: u64 = 30;
/// With these variables, the dynamic loader resolves everything, lists what fails, and ends.
const TRACING: [&str; 3] = ["LD_TRACE_LOADED_OBJECTS", "LD_BIND_NOW", "LD_WARN"];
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
    /// It needs symbol versions that this machine's glibc lacks, or a stack that it denies.
    Glibc(String),
    Undefined {
        symbol: String,
        message: String,
    },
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
            Self::Glibc(message.to_owned())
        } else if let Some((_, rest)) = message.split_once("undefined symbol: ") {
            let symbol = rest.split([',', '\t']).next().unwrap_or(rest);
            Self::Undefined {
                symbol: symbol.to_owned(),
                message: message.to_owned(),
            }
        } else {
            Self::Other(message.to_owned())
        }
    }

    /// `None` for a line of the loader's trace that tells of no failure.
    fn traced(line: &str) -> Option<Self> {
        if let Some(name) = line.trim().strip_suffix(" => not found") {
            return Some(Self::of(&format!("{name}: cannot open shared object file")));
        }
        let is_failure =
            line.contains("undefined symbol: ") || line.contains("' not found (required by ");
        (is_failure && !line.contains("weak version")).then(|| Self::of(line))
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Missing { message, .. }
            | Self::Undefined { message, .. }
            | Self::Glibc(message)
            | Self::Other(message) => message,
        }
    }
}

/// Whether `output` has the dynamic loader's complaint about a version of glibc.
pub(super) fn blames_glibc(output: &str) -> bool {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"version `GLIBC_[\w.]+' not found \(required by |undefined symbol: \w+, version GLIBC_|: cannot enable executable stack";
        Regex::new(pattern).expect("a valid pattern")
    });
    COMPLAINT.is_match(output)
}

/// glibc's libc.so.6 is also a program, so the library can be preloaded into it with no compiler.
fn emulated(
    qemu: &Path,
    sysroot: &Path,
    switches: &[&str],
    file: &Path,
    search: Option<&Path>,
) -> io::Result<Process> {
    let libraries = sysroot.join("lib64");
    let folders = std::env::join_paths(search.into_iter().chain([libraries.as_path()]))
        .map_err(io::Error::other)?;
    Ok(Process::new(qemu, Inherit::Nothing)
        .args(
            switches
                .iter()
                .flat_map(|name| ["-E".to_owned(), format!("{name}=1")]),
        )
        .arg(libraries.join("ld-linux-aarch64.so.1"))
        .arg("--library-path")
        .arg(folders)
        .arg("--preload")
        .arg(file)
        .arg(libraries.join("libc.so.6")))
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

    /// All that keeps `file` from loading, where an attempt stops at the first. As with `ldd -r`, none of its code runs.
    pub async fn trace(
        &self,
        file: &Path,
        search: &Path,
        runner: &Runner,
    ) -> io::Result<Vec<LoadFailure>> {
        // LD_PRELOAD would split a path at its spaces.
        let preload = Path::new(".").join(file.file_name().unwrap_or_default());
        let process = match self {
            Self::Native(command) => {
                let process = Process::new(&command.program, Inherit::Nothing)
                    .variable("LD_PRELOAD", preload)
                    .variable("LD_LIBRARY_PATH", search);
                TRACING
                    .iter()
                    .fold(process, |process, name| process.variable(name, "1"))
            }
            Self::Aarch64 { qemu, sysroot } => {
                emulated(qemu, sysroot, &TRACING, &preload, Some(search))?
            }
        };
        let ran = runner
            .capture(&process.in_folder(&file.with_file_name("")))
            .await?;
        Ok(ran
            .stdout
            .lines()
            .chain(ran.stderr.lines())
            .filter_map(LoadFailure::traced)
            .collect())
    }

    /// The first symbol that a program of glibc's loader needs and that its libraries lack. None of its code runs.
    pub async fn undefined_in(
        &self,
        program: &Path,
        runner: &Runner,
    ) -> io::Result<Option<String>> {
        if !matches!(self, Self::Native(_)) {
            return Ok(None);
        }
        let process = Process::new(program, Inherit::Nothing);
        let process = TRACING
            .iter()
            .fold(process, |process, name| process.variable(name, "1"));
        let ran = runner.capture(&process).await?;
        let own = format!("({})", program.display());
        let mut undefined = None;
        for failure in ran
            .stdout
            .lines()
            .chain(ran.stderr.lines())
            .filter_map(LoadFailure::traced)
        {
            match failure {
                LoadFailure::Undefined { symbol, message } if message.ends_with(&own) => {
                    undefined = undefined.or(Some(symbol));
                }
                LoadFailure::Undefined { .. } => {}
                // What this machine lacks may define it.
                _ => return Ok(None),
            }
        }
        Ok(undefined)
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
            Self::Aarch64 { qemu, sysroot } => {
                emulated(qemu, sysroot, &["LD_BIND_NOW"], file, search)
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
            (old, LoadFailure::Glibc(old.into())),
            (
                other,
                LoadFailure::Undefined {
                    symbol: "answer".into(),
                    message: other.into(),
                },
            ),
            ("GLIBC_2.28", LoadFailure::Other("GLIBC_2.28".into())),
        ] {
            assert_eq!(LoadFailure::of(message), expected);
        }
    }
}
