//! Choosing a wheel of every project that is needed. uv does that from metadata alone, and for any platform.

use std::path::Path;

use repack_build::{Part, Services, Task};
use repack_env::Tool;
use repack_process::{Inherit, Process};

use crate::choice::Choice;
use crate::error::{Result, refused};
use crate::indexes::Indexes;
use crate::lock::Lock;
use crate::needs::named_by;
use crate::requirements::Requirements;
use crate::target::Target;

/// The releases of glibc 2 that uv can resolve for.
const UV_GLIBC_MINORS: [u64; 12] = [17, 28, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40];
/// pip trusts the system's roots beside those of its `cert`, and uv only with this.
const SYSTEM_ROOTS: &str = "/etc/ssl/certs";

pub fn resolve(
    requirements: &Requirements,
    indexes: &Indexes,
    target: Target,
    services: &Services,
    task: &Task,
) -> Result<Choice> {
    let named = named_by(&requirements.all, target);
    if named.is_empty() {
        return Err(refused(
            format!("no requirement applies to {target}"),
            "name a project",
        ));
    }
    let program = task.wait(services.tools.cached(Tool::UV))?;
    let python = task.wait(services.tools.cached(Tool::PIP))?;
    let _phase = task.begin("resolve", &target.to_string());
    // A URL among them may hold credentials, which must not show in the list of processes.
    let arguments = tempfile::NamedTempFile::with_suffix(".txt")?;
    let lines = requirements
        .arguments
        .iter()
        .map(|argument| format!("{argument}\n"));
    fs_err::write(&arguments, lines.collect::<String>())?;

    let mut uv = Process::new(program, Inherit::Credentials)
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
        .arg(format!("--python-version={}", target.python))
        .arg(format!("--python-platform={}", uv_platform(target)))
        .arg("--python")
        .arg(python)
        .arg("--cache-dir")
        .arg(services.cache.folder(Part::METADATA).join("uv"));
    uv = with_indexes(uv, indexes, services);
    if services.downloads.fetcher.offline {
        uv = uv.arg("--offline");
    }
    uv = uv.arg("--").args(&requirements.files);
    if !requirements.arguments.is_empty() {
        uv = uv.arg(arguments.path());
    }
    let ran = task.wait(services.runner.capture(&uv))?;
    if !ran.status.success() {
        let explanation = ran.stderr.trim().trim_start_matches("error: ");
        return Err(refused(
            format!(
                "cannot choose wheels for {target}; uv says:\n  {}",
                explanation.replace('\n', "\n  ")
            ),
            "check the names, the versions and pip's index; a project that has no wheel needs one, which --find-links can supply",
        ));
    }
    let yanked = ran.stderr.lines().filter(|line| line.contains("is yanked"));
    task.warn_of(&Vec::from_iter(
        yanked.map(|line| line.trim_start_matches("warning: ").to_owned()),
    ));
    Ok(Choice {
        asked: requirements.as_asked(),
        named,
        ..Lock::parse(&ran.stdout, Path::new("uv's answer"))?.choose(target)?
    })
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
fn with_indexes(mut uv: Process, indexes: &Indexes, services: &Services) -> Process {
    let access = &indexes.access;
    let path =
        |path: &Option<std::path::PathBuf>| path.as_ref().map(|path| path.display().to_string());
    for (name, value) in [
        ("UV_DEFAULT_INDEX", indexes.index_url.clone()),
        (
            "UV_EXTRA_INDEX_URL",
            Some(indexes.extra_index_urls.join(" ")),
        ),
        ("UV_FIND_LINKS", Some(indexes.find_links.join(","))),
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
        ("UV_NATIVE_TLS", "1"),
    ];
    if access.certificates.is_some() && Path::new(SYSTEM_ROOTS).is_dir() {
        defaults.push(("SSL_CERT_DIR", SYSTEM_ROOTS));
    }
    // These make uv choose as pip would, unless the user has told it otherwise.
    for (name, value) in defaults {
        if !services.runner.environ().contains_key(name) {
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
