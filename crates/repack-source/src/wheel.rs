//! Wheels, fetched by `pip download` so that the user's index, certificates and credentials apply.

use std::path::PathBuf;

use tokio::process::Command;

use crate::cache::Entry;
use crate::digest::Hasher;
use crate::fetch::NOT_CACHED;
use crate::{Error, Fetched, Fetcher};

/// A wheel in a Python index.
#[derive(Debug, Clone, Copy)]
pub struct Wheel<'a> {
    /// The project's name.
    pub project: &'a str,
    /// Its version.
    pub version: &'a str,
    /// The file's digest, which also picks it among the release's files.
    pub sha256: &'a str,
    /// The conda subdir that it must suit.
    pub platform: &'a str,
    /// The Python version that it must suit, such as `3.12`.
    pub python: &'a str,
    /// Whether to give up on a silent index within seconds, because an alternative is waiting.
    pub impatient: bool,
}

impl Fetcher {
    /// Fetches a wheel. `python` gives an interpreter that has pip, and runs only on a cache miss.
    pub async fn wheel<E: From<Error>>(
        &self,
        wheel: Wheel<'_>,
        python: impl Future<Output = Result<PathBuf, E>>,
    ) -> Result<Fetched, E> {
        let entry = Entry::lock(&self.cache, &format!("sha256-{}", wheel.sha256))
            .await
            .map_err(Error::from)?;
        if let Some(fetched) = entry.verified(&[("sha256", wheel.sha256)])? {
            return Ok(fetched);
        }
        if self.offline {
            return Err(Error::Unreachable(vec![(wheel.place(), NOT_CACHED.into())]).into());
        }
        Ok(wheel.download(python.await?, &entry).await?)
    }
}

impl Wheel<'_> {
    fn place(&self) -> String {
        format!("the wheel {}=={}", self.project, self.version)
    }

    fn unreachable(&self, said: &str) -> Error {
        let cause = said
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .unwrap_or("it gave no file");
        Error::Unreachable(vec![(
            self.place(),
            format!("pip says: {}", cause.trim_start_matches("ERROR: ")),
        )])
    }

    fn requirement(&self) -> Result<String, Error> {
        let plain = |text: &str| {
            text.starts_with(char::is_alphanumeric)
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c))
        };
        match self.version {
            "" if plain(self.project) => Ok(self.project.to_owned()),
            version if plain(self.project) && plain(version) => {
                Ok(format!("{}=={version}", self.project))
            }
            _ => Err(Error::Program {
                action: format!("cannot fetch {}", self.place()),
                output: "that is not a project name and a version".into(),
            }),
        }
    }

    fn pip(&self, python: PathBuf, verb: &str, scratch: &std::path::Path) -> Command {
        let mut pip = Command::new(python);
        pip.args([
            "-I",
            "-m",
            "pip",
            verb,
            "--no-deps",
            "--only-binary=:all:",
            "--no-cache-dir",
            "--no-input",
        ])
        .args([
            "--disable-pip-version-check",
            "--ignore-requires-python",
            "--progress-bar=off",
            "--python-version",
            self.python,
        ])
        .args(self.tags().iter().flat_map(|tag| ["--platform", tag]))
        .args(if self.impatient {
            ["--timeout=8", "--retries=0"].as_slice()
        } else {
            &[]
        })
        .env("TMPDIR", scratch)
        .kill_on_drop(true);
        pip
    }

    /// The version and sha256 that the index offers; `self.sha256` is ignored, and an empty version means the newest.
    pub async fn look_up(&self, python: PathBuf) -> Result<(String, String), Error> {
        let scratch = tempfile::tempdir()?;
        let mut pip = self.pip(python, "install", scratch.path());
        pip.args([
            "--dry-run",
            "--ignore-installed",
            "--quiet",
            "--report=-",
            "--target",
        ])
        .arg(scratch.path())
        .arg(self.requirement()?);
        let output = pip.output().await?;
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let text = |path: &str| {
            Some(
                report
                    .pointer(&format!("/install/0/{path}"))?
                    .as_str()?
                    .to_owned(),
            )
        };
        let found = text("metadata/version").zip(text("download_info/archive_info/hashes/sha256"));
        found.ok_or_else(|| {
            self.unreachable(&repack_http::redact(&String::from_utf8_lossy(
                &output.stderr,
            )))
        })
    }

    async fn download(&self, python: PathBuf, entry: &Entry) -> Result<Fetched, Error> {
        // Under the entry's lock, a scratch folder can only be what a killed run left.
        let scratch = entry.folder.join(".pip");
        let _ = std::fs::remove_dir_all(&scratch);
        fs_err::create_dir_all(scratch.join("wheel"))?;
        let outcome = self.download_in(python, &scratch, entry).await;
        fs_err::remove_dir_all(&scratch)?;
        outcome
    }

    async fn download_in(
        &self,
        python: PathBuf,
        scratch: &std::path::Path,
        entry: &Entry,
    ) -> Result<Fetched, Error> {
        fs_err::write(
            scratch.join("wanted.txt"),
            format!("{} --hash=sha256:{}\n", self.requirement()?, self.sha256),
        )?;
        let mut pip = self.pip(python, "download", scratch);
        pip.arg("--require-hashes")
            .arg("--requirement")
            .arg(scratch.join("wanted.txt"))
            .arg("--dest")
            .arg(scratch.join("wheel"));
        let output = pip.output().await?;
        let said = repack_http::redact(&String::from_utf8_lossy(&output.stderr));
        if let Some(actual) = said
            .lines()
            .find_map(|line| line.trim().strip_prefix("Got "))
        {
            let (expected, actual) = (self.sha256.to_owned(), actual.trim().to_owned());
            return Err(Error::Mismatch {
                place: self.place(),
                algorithm: "sha256".into(),
                expected,
                actual,
            });
        }
        let Some(file) = fs_err::read_dir(scratch.join("wheel"))?
            .next()
            .transpose()?
            .filter(|_| output.status.success())
        else {
            if said.contains("No space left") {
                return Err(Error::program(
                    format!("cannot fetch {}", self.place()),
                    &output,
                ));
            }
            return Err(self.unreachable(&said));
        };
        let expected = [("sha256", self.sha256)];
        let sha256 = tokio::task::block_in_place(|| Hasher::of_file(&file.path(), &expected))?
            .verify(&self.place())?;
        Ok(entry.commit(&file.path(), &file.file_name().to_string_lossy(), sha256)?)
    }

    /// pip matches `manylinux_2_N` only exactly, so every N is listed.
    fn tags(&self) -> Vec<String> {
        let machine = match self.platform {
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
}
