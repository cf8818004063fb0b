//! Tells the binary its commit, and has cargo build it again when that or the catalog changes.

use std::path::Path;
use std::process::Command;

const ROOT: &str = "../..";

#[allow(
    clippy::disallowed_methods,
    reason = "a build script stands outside repack"
)]
fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// `None` for sources without their repository, which may lie inside another one.
fn commit() -> Option<String> {
    Path::new(ROOT).join(".git").exists().then_some(())?;
    // The second grows with each commit. A file that is missing would make cargo build every time.
    for file in ["HEAD", "logs/HEAD"] {
        if let Some(path) =
            git(&["rev-parse", "--git-path", file]).filter(|path| Path::new(path).exists())
        {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "--short=10", "HEAD"])
}

fn main() {
    println!("cargo::rerun-if-changed={ROOT}/recipes");
    println!(
        "cargo::rustc-env=REPACK_COMMIT={}",
        commit().unwrap_or("unknown commit".into())
    );
}
