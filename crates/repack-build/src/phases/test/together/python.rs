//! Running the Python of an installed stack.

use std::ffi::OsStr;
use std::path::Path;

use repack_error::Hinted;
use repack_process::{Captured, Inherit, Process, Runner};

use crate::error::Result;
use crate::task::Task;

const SHOWN_LINES: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct InstalledPython<'a> {
    pub prefix: &'a Path,
    /// Its working and home folder.
    pub folder: &'a Path,
    pub runner: &'a Runner,
    pub task: &'a Task,
}

impl InstalledPython<'_> {
    pub fn run(&self, arguments: &[&OsStr]) -> Result<Captured> {
        let callers_path = self.runner.environ().get("PATH").map_or("", String::as_str);
        let python = Process::new(self.prefix.join("bin/python"), Inherit::Basics)
            .arg("-B")
            .args(arguments)
            .in_folder(self.folder)
            .variable("HOME", self.folder)
            .variable("CONDA_PREFIX", self.prefix)
            .variable(
                "PATH",
                format!("{}/bin:{callers_path}", self.prefix.display()),
            );
        self.task.wait(self.runner.capture(&python))
    }

    pub fn run_users_script(&self, script: &Path) -> Result<()> {
        let _phase = self.task.begin("test", &script.display().to_string());
        let ran = self.run(&[script.as_ref()])?;
        if ran.status.success() {
            return Ok(());
        }
        let output = last_lines(&(ran.stdout + &ran.stderr));
        Err(Hinted::new(
            format!("{} ended with {} in the installed stack{output}", script.display(), ran.status),
            "correct the requirements or the script; the packages wait in the cache, and nothing was published",
        )
        .into())
    }
}

/// Each on a new line, and marked as another program's.
pub(super) fn last_lines(output: &str) -> String {
    let lines = Vec::from_iter(output.lines().map(|line| format!("\n  | {line}")));
    lines[lines.len().saturating_sub(SHOWN_LINES)..].concat()
}
