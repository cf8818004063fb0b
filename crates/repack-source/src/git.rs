//! Git sources: a mirror in the cache, and a checkout of it in the work folder.

use std::path::Path;

use repack_digest::sha256_of_bytes;
use repack_http::{Backoff, GaveUp, is_temporary, public_url, redact, status_after};
use repack_process::{Captured, Inherit, Process, Runner};

use crate::cache::Entry;
use crate::error::Error;
use crate::fetch::{Fetcher, NOT_CACHED};

/// Where a mirror keeps the remote's `HEAD`.
const DEFAULT_BRANCH: &str = "refs/repack/head";
/// Where a mirror keeps each commit that was checked out. `--locked` needs it after its branch is gone.
const USED_COMMITS: &str = "refs/repack/used";

/// A revision to check out.
#[derive(Debug, Clone, Copy)]
pub struct Checkout<'a> {
    /// The git program.
    pub git: &'a Path,
    /// A URL or a path.
    pub url: &'a str,
    pub revision: Option<&'a str>,
    pub destination: &'a Path,
}

impl Checkout<'_> {
    /// Returns the commit.
    pub async fn run(self, fetcher: &Fetcher, runner: &Runner) -> Result<String, Error> {
        // git runs in the cache, where a relative path would lead elsewhere.
        let url = if self.url.contains(':') {
            self.url.to_owned()
        } else {
            std::path::absolute(self.url)?.display().to_string()
        };
        let mirror = Entry::lock(&fetcher.cache, &format!("git-{}", sha256_of_bytes(&url))).await?;
        let remote = Remote {
            runner,
            git: self.git,
            url: fetcher.mirrored(&url),
            offline: fetcher.offline,
        };
        let exposure = fetcher.cleartext.check(&remote.url);
        exposure.map_err(|cause| Error::unreachable(redact(&remote.url), cause.to_string()))?;
        let revision = self.revision.filter(|revision| *revision != "HEAD");
        let commit = remote.update_mirror(&mirror.folder, revision).await?;
        remote
            .check_out(&mirror.folder, &commit, self.destination)
            .await?;
        Ok(commit)
    }
}

struct Remote<'a> {
    runner: &'a Runner,
    git: &'a Path,
    url: String,
    offline: bool,
}

impl Remote<'_> {
    /// Fetches unless the revision is a commit that the mirror has. Returns the revision's commit.
    async fn update_mirror(&self, mirror: &Path, revision: Option<&str>) -> Result<String, Error> {
        self.run(mirror, &["init", "--quiet", "--bare"]).await?;
        let is_commit = revision.is_some_and(|revision| {
            revision.len() == 40 && revision.chars().all(|c| c.is_ascii_hexdigit())
        });
        let may_fetch = !self.offline || !self.url.contains(':') || self.url.starts_with("file:");
        match self.commit_of(mirror, revision).await? {
            Some(commit) if is_commit || !may_fetch => return Ok(commit),
            None if !may_fetch => return Err(Error::unreachable(redact(&self.url), NOT_CACHED)),
            _ => {}
        }
        // The URL is an argument, never configuration, so that its credentials stay off the disk.
        let mut fetch = vec![
            "fetch",
            "--quiet",
            "--prune",
            "--no-write-fetch-head",
            "--",
            &self.url,
            "+refs/heads/*:refs/heads/*",
            "+refs/tags/*:refs/tags/*",
        ];
        let head = format!("+HEAD:{DEFAULT_BRANCH}");
        if revision.is_none() {
            fetch.push(&head);
        }
        self.fetch(mirror, &fetch).await?;
        self.commit_of(mirror, revision)
            .await?
            .ok_or_else(|| Error::Program {
                action: format!("cannot check out {}", redact(&self.url)),
                output: format!(
                    "it has no branch, tag or commit `{}`",
                    revision.unwrap_or("HEAD")
                ),
            })
    }

    /// git makes one attempt, and only its message holds the server's status.
    async fn fetch(&self, mirror: &Path, args: &[&str]) -> Result<(), Error> {
        let mut backoff = Backoff::default();
        loop {
            let ran = self.capture(mirror, args).await?;
            if ran.status.success() {
                return Ok(());
            }
            let place = redact(&self.url);
            let status = status_after("returned error: ", &ran.stderr);
            let Some(status) = status.filter(|status| is_temporary(*status)) else {
                return Err(Error::unreachable(place, redact(ran.stderr.trim())));
            };
            let failure = GaveUp {
                status,
                asked: None,
            };
            if !backoff.after_failure(&self.url, failure).await {
                return Err(Error::gave_up(place, failure));
            }
        }
    }

    async fn commit_of(
        &self,
        mirror: &Path,
        revision: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let wanted = format!("{}^{{commit}}", revision.unwrap_or(DEFAULT_BRANCH));
        let parsed = self
            .capture(
                mirror,
                &[
                    "rev-parse",
                    "--verify",
                    "--quiet",
                    "--end-of-options",
                    &wanted,
                ],
            )
            .await?;
        Ok(parsed
            .status
            .success()
            .then(|| parsed.stdout.trim().to_owned()))
    }

    async fn check_out(
        &self,
        mirror: &Path,
        commit: &str,
        destination: &Path,
    ) -> Result<(), Error> {
        let kept = format!("{USED_COMMITS}/{commit}");
        self.run(mirror, &["update-ref", &kept, commit]).await?;
        fs_err::create_dir_all(destination)?;
        // A worktree that an earlier source copied here points at the user's own repository.
        let repository = destination.join(".git");
        if repository
            .symlink_metadata()
            .is_ok_and(|entry| !entry.is_dir())
        {
            fs_err::remove_file(repository)?;
        }
        self.run(destination, &["init", "--quiet"]).await?;
        let mirror = mirror.to_string_lossy();
        let fetch = [
            "fetch",
            "--quiet",
            "--tags",
            &mirror,
            "+refs/heads/*:refs/remotes/origin/*",
            &kept,
        ];
        self.run(destination, &fetch).await?;
        self.run(destination, &["checkout", "--quiet", "--detach", commit])
            .await?;
        if destination.join(".gitmodules").exists() {
            // A submodule's URL may be relative to the origin's.
            let origin = if self.url.starts_with("http") {
                public_url(&self.url)
            } else {
                self.url.clone()
            };
            self.run(destination, &["remote", "add", "origin", &origin])
                .await?;
            self.run(
                destination,
                &["submodule", "update", "--init", "--recursive"],
            )
            .await?;
        }
        Ok(())
    }

    async fn run(&self, folder: &Path, args: &[&str]) -> Result<(), Error> {
        let ran = self.capture(folder, args).await?;
        if ran.status.success() {
            return Ok(());
        }
        Err(Error::program(
            format!("`git {}` failed for {}", args[0], redact(&self.url)),
            &ran,
        ))
    }

    async fn capture(&self, folder: &Path, args: &[&str]) -> std::io::Result<Captured> {
        let mut git = Process::new(self.git, Inherit::Credentials)
            .args(args)
            .in_folder(folder)
            .variable("GIT_TERMINAL_PROMPT", "0");
        if self.offline {
            git = git.variable("GIT_ALLOW_PROTOCOL", "file");
        }
        self.runner.capture(&git).await
    }
}
