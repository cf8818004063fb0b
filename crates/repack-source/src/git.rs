//! Git sources: a mirror in the cache, and a checkout of it in the work folder.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Output;

use repack_http::{public_url, redact};
use tokio::process::Command;

use crate::cache::Entry;
use crate::digest::sha256_of;
use crate::fetch::NOT_CACHED;
use crate::{Error, Fetcher};

async fn git<S: AsRef<OsStr>>(
    program: &Path,
    folder: &Path,
    args: impl IntoIterator<Item = S>,
    offline: bool,
) -> std::io::Result<Output> {
    let mut command = Command::new(program);
    // Inside a hook, these would point git at the user's own repository.
    for name in [
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_COMMON_DIR",
    ] {
        command.env_remove(name);
    }
    command
        .envs(offline.then_some(("GIT_ALLOW_PROTOCOL", "file")))
        .current_dir(folder)
        .args(args)
        .env("GIT_TERMINAL_PROMPT", "0")
        .kill_on_drop(true)
        .output()
        .await
}

impl Fetcher {
    /// Checks `revision` out into `destination`, and returns its commit. `program` is git.
    pub async fn checkout(
        &self,
        program: &Path,
        url: &str,
        revision: Option<&str>,
        destination: &Path,
    ) -> Result<String, Error> {
        let revision = revision.filter(|revision| *revision != "HEAD");
        // git runs in the cache, where a relative path would lead elsewhere.
        let url = &if url.contains(':') {
            url.to_owned()
        } else {
            std::path::absolute(url)?.display().to_string()
        };
        let entry = Entry::lock(&self.cache, &format!("git-{}", sha256_of(url))).await?;
        let (mirror, url) = (entry.folder.as_path(), self.mirrored(url));
        let run = async |folder: &Path, args: &[&str]| {
            let output = git(program, folder, args, self.offline).await?;
            match output.status.success() {
                true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
                false => Err(Error::program(
                    format!("`git {}` failed for {}", args[0], redact(&url)),
                    &output,
                )),
            }
        };
        run(mirror, &["init", "--quiet", "--bare"]).await?;
        let wanted = format!("{}^{{commit}}", revision.unwrap_or("refs/repack/head"));
        let resolve = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &wanted,
        ];
        let is_commit = revision.is_some_and(|revision| {
            revision.len() == 40 && revision.chars().all(|c| c.is_ascii_hexdigit())
        });
        let may_fetch = !self.offline || !url.contains(':') || url.starts_with("file:");
        let is_cached = run(mirror, &resolve).await.is_ok();
        if !may_fetch && !is_cached {
            return Err(Error::Unreachable(vec![(redact(&url), NOT_CACHED.into())]));
        }
        if may_fetch && !(is_commit && is_cached) {
            // The URL is an argument, never configuration, so that its credentials stay off the disk.
            let refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
                .into_iter()
                .chain(revision.is_none().then_some("+HEAD:refs/repack/head"));
            let fetched = git(
                program,
                mirror,
                ["fetch", "--quiet", "--no-write-fetch-head", "--", &url]
                    .into_iter()
                    .chain(refs),
                self.offline,
            )
            .await?;
            if !fetched.status.success() {
                return Err(Error::Unreachable(vec![(
                    redact(&url),
                    redact(String::from_utf8_lossy(&fetched.stderr).trim()),
                )]));
            }
        }
        let missing = |_| Error::Program {
            action: format!("cannot check out {}", redact(&url)),
            output: format!(
                "it has no branch, tag or commit `{}`",
                revision.unwrap_or("HEAD")
            ),
        };
        let commit = run(mirror, &resolve).await.map_err(missing)?;
        fs_err::create_dir_all(destination)?;
        run(destination, &["init", "--quiet"]).await?;
        run(
            destination,
            &[
                "fetch",
                "--quiet",
                "--tags",
                &mirror.to_string_lossy(),
                "+refs/heads/*:refs/remotes/origin/*",
                "+refs/repack/*:refs/repack/*",
            ],
        )
        .await?;
        run(destination, &["checkout", "--quiet", "--detach", &commit]).await?;
        if destination.join(".gitmodules").exists() {
            let origin = if url.starts_with("http") {
                public_url(&url)
            } else {
                url.clone()
            };
            run(destination, &["remote", "add", "origin", &origin]).await?;
            run(
                destination,
                &["submodule", "update", "--init", "--recursive"],
            )
            .await?;
        }
        Ok(commit)
    }
}
