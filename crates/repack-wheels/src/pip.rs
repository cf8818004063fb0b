//! Wheels, fetched by `pip download` so that the user's index, certificates and credentials apply.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pep440_rs::VersionSpecifier;
use pep508_rs::PackageName;
use repack_digest::Algorithm;
use repack_http::{Backoff, GaveUp, is_temporary, redact};
use repack_process::{Inherit, Process, Runner};
use repack_source::{Error, Expected, Fetched, Fetcher};
use reqwest::StatusCode;
use serde::Deserialize;

use crate::pip_log::{PipLog, Rejection};

/// They guard the user's own installs, and would stop a download. As variables they also overrule `pip.conf`.
const INSTALL_SETTINGS: [&str; 3] = ["PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_VENV", "PIP_USER"];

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
    pub warnings: Vec<String>,
}

/// What a run of pip that succeeded left.
struct PipOutput {
    stdout: String,
    warnings: Vec<String>,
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
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl Wheel<'_> {
    /// `python` gives an interpreter that has pip, and runs only on a cache miss.
    pub async fn fetch<E: From<Error>>(
        &self,
        fetcher: &Fetcher,
        runner: &Runner,
        python: impl Future<Output = Result<PathBuf, E>>,
    ) -> Result<Fetched, E> {
        let download =
            async |scratch: &Path| Ok(self.download(runner, &python.await?, scratch).await?);
        let is_wanted = |cached: &str| self.is_release_of(cached);
        fetcher
            .file_by_helper(self.place(), self.sha256, is_wanted, download)
            .await
    }

    /// Whether a wheel's `file_name` has this project and version, as pip compares them.
    fn is_release_of(&self, file_name: &str) -> bool {
        let normalized = |name: &str| name.parse::<PackageName>().ok();
        let mut parts = file_name.split('-');
        let (Some(project), Some(version)) = (parts.next(), parts.next()) else {
            return false;
        };
        let wanted = format!("=={}", self.version).parse::<VersionSpecifier>();
        let has_version = match (wanted, version.parse()) {
            (Ok(wanted), Ok(version)) => wanted.contains(&version),
            _ => self.version.is_empty(),
        };
        has_version && normalized(project) == normalized(self.project)
    }

    /// Asks the index. `self.sha256` is ignored, and an empty version means the newest.
    pub async fn look_up(&self, runner: &Runner, python: &Path) -> Result<Offer, Error> {
        let scratch = tempfile::tempdir()?;
        let pip = self
            .pip(python, "install", scratch.path())
            .args(["--dry-run", "--ignore-installed", "--quiet", "--report=-"])
            .arg("--target")
            .arg(scratch.path())
            .arg(self.requirement()?);
        let output = self.run(runner, pip, scratch.path()).await?;
        let report = serde_json::from_str::<Report>(&output.stdout).ok();
        let Some(mut chosen) = report.and_then(|report| report.install.into_iter().next()) else {
            return Err(self.pip_says(""));
        };
        let version = chosen.metadata.version;
        let sha256 = match chosen.download_info.archive_info.hashes.remove("sha256") {
            Some(sha256) => sha256,
            None => {
                let pinned = Wheel {
                    version: &version,
                    ..*self
                };
                pinned.hash_download(runner, python, scratch.path()).await?
            }
        };
        Ok(Offer {
            version,
            sha256,
            warnings: output.warnings,
        })
    }

    /// For an index whose links carry another digest, such as `#md5=`. pip has checked the file against that one.
    async fn hash_download(
        &self,
        runner: &Runner,
        python: &Path,
        scratch: &Path,
    ) -> Result<String, Error> {
        let pip = self.pip(python, "download", scratch);
        let pip = pip.arg(self.requirement()?);
        let fetched = self.save(runner, pip, scratch, &[]).await?;
        Ok(fetched.sha256)
    }

    async fn download(
        &self,
        runner: &Runner,
        python: &Path,
        scratch: &Path,
    ) -> Result<Fetched, Error> {
        let requirements = scratch.join("wanted.txt");
        fs_err::create_dir_all(scratch)?;
        fs_err::write(
            &requirements,
            format!("{} --hash=sha256:{}\n", self.requirement()?, self.sha256),
        )?;
        let pip = self
            .pip(python, "download", scratch)
            .args(["--require-hashes", "--requirement"])
            .arg(&requirements);
        let expected = [(Algorithm::Sha256, self.sha256)];
        self.save(runner, pip, scratch, &expected).await
    }

    /// Runs a `pip download`, which leaves its file under `scratch`.
    async fn save(
        &self,
        runner: &Runner,
        pip: Process,
        scratch: &Path,
        expected: Expected<'_>,
    ) -> Result<Fetched, Error> {
        let destination = scratch.join("wheel");
        fs_err::create_dir_all(&destination)?;
        let pip = pip.arg("--dest").arg(&destination);
        let output = self.run(runner, pip, scratch).await?;
        let Some(file) = fs_err::read_dir(destination)?.next().transpose()? else {
            return Err(self.pip_says(""));
        };
        Ok(Fetched {
            warnings: output.warnings,
            ..Fetched::verified(&file.path(), expected, &self.place())?
        })
    }

    /// Runs pip again for as long as the retry policy waits for an index with a temporary failure.
    async fn run(&self, runner: &Runner, pip: Process, scratch: &Path) -> Result<PipOutput, Error> {
        let log_file = scratch.join("pip.log");
        let patient = pip.arg("--log").arg(&log_file);
        let mut pip = patient.clone();
        if self.retry_policy == RetryPolicy::FailFast {
            pip = pip.args(["--timeout=8", "--retries=0"]);
        }
        let mut backoff = Backoff::default();
        loop {
            // pip appends.
            fs_err::write(&log_file, "")?;
            let ran = runner.capture(&pip).await?;
            let text = String::from_utf8_lossy(&fs_err::read(&log_file)?).into_owned();
            let log = PipLog { text };
            if ran.status.success() {
                return Ok(PipOutput {
                    stdout: ran.stdout,
                    warnings: Vec::from_iter(self.yank_warning(&log)),
                });
            }
            let status = log.rejection().map(|rejection| rejection.status);
            let Some(status) = status.filter(|status| is_temporary(*status)) else {
                return Err(self.failure(&log, &ran.stderr));
            };
            let failure = GaveUp {
                status,
                asked: None,
            };
            if !backoff.after_failure(&self.place(), failure).await {
                return Err(Error::gave_up(self.place(), failure));
            }
            // The index is there, and only pip's own retries see its `Retry-After`.
            pip = patient.clone();
        }
    }

    fn yank_warning(&self, log: &PipLog) -> Option<String> {
        let reason = redact(log.yank_reason()?);
        let place = self.place();
        Some(format!("{place} is yanked from its index: {reason}"))
    }

    fn failure(&self, log: &PipLog, stderr: &str) -> Error {
        let place = self.place();
        if let Some(actual) = log.wrong_sha256() {
            return Error::Mismatch {
                place,
                algorithm: Algorithm::Sha256,
                expected: self.sha256.to_owned(),
                actual: actual.to_owned(),
            };
        }
        // The log may have found no room either.
        if stderr.contains("[Errno 28]") {
            let cause = format!("cannot fetch {place}: no space is left on the device");
            return std::io::Error::new(std::io::ErrorKind::StorageFull, cause).into();
        }
        if let Some(Rejection { status, url }) = log.rejection() {
            let mut cause = format!("{url} answered HTTP {status}");
            if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
                cause.push_str("; give pip the index's credentials, in its URL or in ~/.netrc");
            }
            return Error::wheel_unreachable(place, cause);
        }
        if log.found_only_unsuitable_files(self.version) {
            let cause = format!(
                "the index has no wheel for this platform ({}, Python {})",
                self.platform, self.python
            );
            return Error::wheel_unreachable(place, cause);
        }
        self.pip_says(stderr)
    }

    fn place(&self) -> String {
        let place = format!("the wheel {}=={}", self.project, self.version);
        place.trim_end_matches('=').to_owned()
    }

    fn pip_says(&self, stderr: &str) -> Error {
        let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
        let cause = last_line
            .unwrap_or("it gave no file")
            .trim_start_matches("ERROR: ");
        Error::wheel_unreachable(self.place(), format!("pip says: {}", redact(cause)))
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
            version if is_plain(self.project) && is_plain(version.trim_end_matches(".*")) => {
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
        for name in INSTALL_SETTINGS {
            pip = pip.variable(name, "0");
        }
        for tag in platform_tags(self.platform) {
            pip = pip.args(["--platform", &tag]);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_wheel_must_be_of_the_wanted_release() {
        let wheel = Wheel {
            project: "A-b",
            version: "1.2",
            sha256: "",
            platform: "linux-64",
            python: "3.12",
            retry_policy: RetryPolicy::Retry,
        };
        for (file, expected) in [
            ("a_b-1.2-py3-none-any.whl", true),
            ("a.b-1.2.0+cu130-py3-none-any.whl", true),
            ("a_b-1.1-py3-none-any.whl", false),
            ("a_c-1.2-py3-none-any.whl", false),
            ("download", false),
        ] {
            assert_eq!(wheel.is_release_of(file), expected, "{file}");
        }
    }
}
