//! Choosing a wheel of every project that is needed. uv does that from metadata alone, and for any platform.

use std::path::Path;

use repack_process::{Inherit, Process, Runner};

use crate::choice::Choice;
use crate::error::{Result, refused};
use crate::indexes::Indexes;
use crate::local_wheels::LocalWheels;
use crate::lock::Lock;
use crate::needs::{constrained_by, named_by};
use crate::requirements::Requirements;
use crate::target::Target;

const WANTED: &str = "requirements.txt";
const CONSTRAINTS: &str = "constraints.txt";
/// The releases of glibc 2 that uv can resolve for.
const UV_GLIBC_MINORS: [u64; 12] = [17, 28, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40];
/// pip trusts the system's roots beside those of its `cert`, and uv only with this.
const SYSTEM_ROOTS: &str = "/etc/ssl/certs";

pub struct Resolver<'a> {
    pub uv: &'a Path,
    /// Any interpreter: uv wants one, though it runs nothing.
    pub python: &'a Path,
    pub runner: &'a Runner,
    /// An empty folder that only its owner can read.
    pub scratch: &'a Path,
    pub cache: &'a Path,
    pub offline: bool,
}

pub struct Resolved {
    pub choice: Choice,
    pub warnings: Vec<String>,
}

impl Resolver<'_> {
    pub async fn resolve(
        &self,
        requirements: &Requirements,
        indexes: &Indexes,
        target: Target,
    ) -> Result<Resolved> {
        let named = named_by(&requirements.wanted, target);
        if named.is_empty() {
            return Err(refused(
                format!("no requirement applies to {target}"),
                "name a project",
            ));
        }
        let folder = self.scratch;
        let (local_wheels, find_links) = write_inputs(requirements, indexes, target, folder)?;

        let mut uv = Process::new(self.uv, Inherit::Credentials)
            .args([
                "pip",
                "compile",
                "--format=pylock.toml",
                "--no-build",
                "--no-config",
            ])
            .args([
                "--no-header",
                "--no-progress",
                "--color=never",
                "--no-python-downloads",
            ])
            .arg(format!("--python-version={}", target.python_version()))
            .arg(format!("--python-platform={}", uv_platform(target)))
            .arg("--python")
            .arg(self.python)
            .arg("--cache-dir")
            .arg(self.cache)
            .arg("--constraints")
            .arg(folder.join(CONSTRAINTS))
            .arg(folder.join(WANTED))
            .variable("UV_FIND_LINKS", find_links.join(","));
        uv = with_indexes(uv, indexes, self.runner);
        if self.offline {
            uv = uv.arg("--offline");
        }
        let ran = self.runner.capture(&uv).await?;
        if !ran.status.success() {
            let after_warnings = ran.stderr.split_once("error: ");
            let explanation = after_warnings
                .map_or(&*ran.stderr, |(_, error)| error)
                .trim();
            return Err(refused(
                format!(
                    "cannot choose wheels for {target}; uv says:\n  {}",
                    explanation.replace('\n', "\n  ")
                ),
                "check the names, the versions and pip's index; repack runs no setup.py, so for a project with no wheel, make one with `pip wheel` and pass --find-links",
            ));
        }
        let yanked = ran.stderr.lines().filter(|line| line.contains("is yanked"));
        let warnings = yanked
            .map(|line| line.trim_start_matches("warning: ").to_owned())
            .collect();
        let mut choice = Choice {
            asked: requirements.asked.clone(),
            named,
            constraints: constrained_by(&requirements.constraints, target),
            pinned_sha256: requirements.pinned_sha256.clone(),
            ..Lock::parse(&ran.stdout, Path::new("uv's answer"))?.choose(target)?
        };
        local_wheels.correct(&mut choice);
        Ok(Resolved { choice, warnings })
    }
}

/// Files and not arguments, since URLs hold credentials. Also gives the places where uv is to find links.
fn write_inputs(
    requirements: &Requirements,
    indexes: &Indexes,
    target: Target,
    folder: &Path,
) -> Result<(LocalWheels, Vec<String>)> {
    let mut local_wheels = LocalWheels::default();
    let markers = target.markers();
    for (name, list) in [
        (WANTED, &requirements.wanted),
        (CONSTRAINTS, &requirements.constraints),
    ] {
        let mut text = String::new();
        for requirement in list
            .iter()
            .filter(|requirement| requirement.evaluate_markers(&markers, &[]))
        {
            text += &format!("{}\n", local_wheels.by_version(requirement, target)?);
        }
        fs_err::write(folder.join(name), text)?;
    }
    let page = folder.join("wheels.html");
    let mut find_links = vec![page.display().to_string()];
    for place in &indexes.find_links {
        if !local_wheels.add_folder(place)? {
            find_links.push(place.clone());
        }
    }
    local_wheels.write_page(&page)?;
    Ok((local_wheels, find_links))
}

fn uv_platform(target: Target) -> String {
    if target.subdir().is_windows() {
        return "x86_64-pc-windows-msvc".into();
    }
    let mut usable = UV_GLIBC_MINORS
        .into_iter()
        .filter(|minor| *minor <= target.glibc_minor);
    let minor = usable.next_back().unwrap_or(UV_GLIBC_MINORS[0]);
    format!("{}-manylinux_2_{minor}", target.platform.machine)
}

/// As variables, since URLs hold credentials.
fn with_indexes(mut uv: Process, indexes: &Indexes, runner: &Runner) -> Process {
    let access = &indexes.access;
    let path =
        |path: &Option<std::path::PathBuf>| path.as_ref().map(|path| path.display().to_string());
    for (name, value) in [
        ("UV_DEFAULT_INDEX", indexes.index_url.clone()),
        (
            "UV_EXTRA_INDEX_URL",
            Some(indexes.extra_index_urls.join(" ")),
        ),
        ("UV_INSECURE_HOST", Some(access.trusted_hosts.join(" "))),
        ("SSL_CERT_FILE", path(&access.certificates)),
        ("SSL_CLIENT_CERT", path(&access.identity)),
        ("HTTP_PROXY", access.proxy.clone()),
        ("HTTPS_PROXY", access.proxy.clone()),
    ] {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            uv = uv.variable(name, value);
        }
    }
    let mut defaults = vec![
        ("UV_INDEX_STRATEGY", "unsafe-best-match"),
        ("UV_SYSTEM_CERTS", "1"),
    ];
    if access.certificates.is_some() && Path::new(SYSTEM_ROOTS).is_dir() {
        defaults.push(("SSL_CERT_DIR", SYSTEM_ROOTS));
    }
    // These make uv choose as pip would, unless the user has told it otherwise.
    for (name, value) in defaults {
        if !runner.environ().contains_key(name) {
            uv = uv.variable(name, value);
        }
    }
    if indexes.no_index {
        uv = uv.arg("--no-index");
    }
    if indexes.allows_prereleases {
        uv = uv.arg("--prerelease=allow");
    }
    uv
}
