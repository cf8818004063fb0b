//! Wheels, fetched by `pip download` so that the user's index, certificates and credentials apply.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use repack_http::redact;
use repack_process::{Inherit, Process, Runner};
use serde::Deserialize;

use crate::cache::Entry;
use crate::digest::Hasher;
use crate::error::Error;
use crate::fetch::{Fetcher, NOT_CACHED};
use crate::fetched::Fetched;

/// A wheel in a Python index.
#[derive(Debug, Clone, Copy)]
pub struct Wheel<'a> {
    pub project: &'a str,
    pub version: &'a str,
    /// The file's digest, which also picks it among the release's files.
    pub sha256: &'a str,
    /// The conda subdir that it must suit.
    pub platform: &'a str,
    /// The Python version that it must suit, such as `3.12`.
    pub python: &'a str,
    pub retry_policy: RetryPolicy,
}

/// What to do about an index that does not answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryPolicy {
    Retry,
    /// Give up within seconds, because an alternative is waiting.
    FailFast,
}

/// The file that an index offers for a [`Wheel`].
#[derive(Debug, Clone)]
pub struct Offer {
    pub version: String,
    pub sha256: String,
}

/// The part of pip's installation report that names the chosen file.
#[derive(Deserialize)]
struct Report {
    install: Vec<Reported>,
}

#[derive(Deserialize)]
struct Reported {
    metadata: Metadata,
    download_info: DownloadInfo,
}

#[derive(Deserialize)]
struct Metadata {
    version: String,
}

#[derive(Deserialize)]
struct DownloadInfo {
    archive_info: ArchiveInfo,
}

#[derive(Deserialize)]
struct ArchiveInfo {
    hashes: BTreeMap<String, String>,
}

impl Report {
    fn into_offer(self) -> Option<Offer> {
        let mut chosen = self.install.into_iter().next()?;
        let sha256 = chosen.download_info.archive_info.hashes.remove("sha256")?;
        Some(Offer {
            version: chosen.metadata.version,
            sha256,
        })
    }
}

impl Wheel<'_> {
    /// `python` gives an interpreter that has pip, and runs only on a cache miss.
    pub async fn fetch<E: From<Error>>(
        &self,
        fetcher: &Fetcher,
        runner: &Runner,
        python: impl Future<Output = Result<PathBuf, E>>,
    ) -> Result<Fetched, E> {
        let entry = Entry::lock(&fetcher.cache, &format!("sha256-{}", self.sha256))
            .await
            .map_err(Error::from)?;
        if let Some(fetched) = entry.verified(&[("sha256", self.sha256)])? {
            return Ok(fetched);
        }
        if fetcher.offline {
            return Err(Error::unreachable(self.place(), NOT_CACHED).into());
        }
        let python = python.await?;
        // Under the entry's lock, a scratch folder can only be what a killed run left.
        let scratch = entry.folder.join(".pip");
        let _ = std::fs::remove_dir_all(&scratch);
        let outcome = self.download(runner, &python, &scratch, &entry).await;
        let _ = std::fs::remove_dir_all(&scratch);
        Ok(outcome?)
    }

    /// Asks the index. `self.sha256` is ignored, and an empty version means the newest.
    pub async fn look_up(&self, runner: &Runner, python: &Path) -> Result<Offer, Error> {
        let scratch = tempfile::tempdir()?;
        let pip = self
            .pip(python, "install", scratch.path())
            .args([
                "--dry-run",
                "--ignore-installed",
                "--quiet",
                "--report=-",
                "--target",
            ])
            .arg(scratch.path())
            .arg(self.requirement()?);
        let ran = runner.capture(&pip).await?;
        let report = serde_json::from_str::<Report>(&ran.stdout).ok();
        report
            .and_then(Report::into_offer)
            .ok_or_else(|| self.unreachable(&ran.stderr))
    }

    async fn download(
        &self,
        runner: &Runner,
        python: &Path,
        scratch: &Path,
        entry: &Entry,
    ) -> Result<Fetched, Error> {
        let destination = scratch.join("wheel");
        let requirements = scratch.join("wanted.txt");
        fs_err::create_dir_all(&destination)?;
        fs_err::write(
            &requirements,
            format!("{} --hash=sha256:{}\n", self.requirement()?, self.sha256),
        )?;
        let pip = self
            .pip(python, "download", scratch)
            .args(["--require-hashes", "--requirement"])
            .arg(&requirements)
            .arg("--dest")
            .arg(&destination);
        let ran = runner.capture(&pip).await?;
        let downloaded = fs_err::read_dir(destination)?.next().transpose()?;
        let Some(file) = downloaded.filter(|_| ran.status.success()) else {
            return Err(self.failure(&ran.stderr));
        };
        let expected = [("sha256", self.sha256)];
        let hasher = tokio::task::block_in_place(|| Hasher::of_file(&file.path(), &expected))?;
        let sha256 = hasher.verify(&self.place())?;
        Ok(entry.commit(&file.path(), &file.file_name().to_string_lossy(), sha256)?)
    }

    /// pip has one exit status for every failure, so only what it prints can give the kind.
    fn failure(&self, stderr: &str) -> Error {
        if let Some(actual) = stderr
            .lines()
            .find_map(|line| line.trim().strip_prefix("Got "))
        {
            return Error::Mismatch {
                place: self.place(),
                algorithm: "sha256".into(),
                expected: self.sha256.to_owned(),
                actual: actual.trim().to_owned(),
            };
        }
        if stderr.contains("[Errno 28]") {
            let cause = format!(
                "cannot fetch {}: no space is left on the device",
                self.place()
            );
            return std::io::Error::new(std::io::ErrorKind::StorageFull, cause).into();
        }
        self.unreachable(stderr)
    }

    fn place(&self) -> String {
        format!("the wheel {}=={}", self.project, self.version)
    }

    fn unreachable(&self, stderr: &str) -> Error {
        let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
        let cause = last_line
            .unwrap_or("it gave no file")
            .trim_start_matches("ERROR: ");
        Error::unreachable(self.place(), format!("pip says: {}", redact(cause)))
    }

    /// Refuses text that pip would read as an option, a URL or a second requirement.
    fn requirement(&self) -> Result<String, Error> {
        let is_plain = |text: &str| {
            text.starts_with(char::is_alphanumeric)
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c))
        };
        match self.version {
            "" if is_plain(self.project) => Ok(self.project.to_owned()),
            version if is_plain(self.project) && is_plain(version) => {
                Ok(format!("{}=={version}", self.project))
            }
            _ => Err(Error::Program {
                action: format!("cannot fetch {}", self.place()),
                output: "that is not a project name and a version".into(),
            }),
        }
    }

    fn pip(&self, python: &Path, verb: &str, scratch: &Path) -> Process {
        let mut pip = Process::new(python, Inherit::Credentials)
            .args(["-I", "-m", "pip", verb, "--no-deps", "--only-binary=:all:"])
            .args(["--no-cache-dir", "--no-input", "--progress-bar=off"])
            .args(["--disable-pip-version-check", "--ignore-requires-python"])
            .args(["--python-version", self.python])
            .variable("TMPDIR", scratch);
        for tag in platform_tags(self.platform) {
            pip = pip.args(["--platform", &tag]);
        }
        if self.retry_policy == RetryPolicy::FailFast {
            pip = pip.args(["--timeout=8", "--retries=0"]);
        }
        pip
    }
}

/// pip matches `manylinux_2_N` only exactly, so every N is listed.
fn platform_tags(subdir: &str) -> Vec<String> {
    let machine = match subdir {
        "win-64" => return vec!["win_amd64".into()],
        "win-arm64" => return vec!["win_arm64".into()],
        "linux-64" => "x86_64",
        other => other.trim_start_matches("linux-"),
    };
    let numbered = (5..=45).map(|minor| format!("manylinux_2_{minor}"));
    let named = ["manylinux2014", "manylinux2010", "manylinux1", "linux"].map(String::from);
    numbered
        .chain(named)
        .map(|tag| format!("{tag}_{machine}"))
        .collect()
}
