//! Running a build or test script, with its output masked and reported.

use std::path::Path;

use repack_env::{Finished, Shell};
use repack_http::Secrets;
use repack_process::Runner;

use crate::error::{Error, Result};
use crate::task::{Phase, Task};
use crate::variables::Variables;

/// A bash script with its surroundings.
pub(crate) struct Script<'a> {
    /// What messages call it.
    pub what: String,
    pub text: &'a str,
    /// Where the script is written, with its log beside it.
    pub file: &'a Path,
    pub folder: &'a Path,
    /// Activated in order.
    pub prefixes: &'a [&'a Path],
    pub variables: &'a Variables,
    pub secrets: &'a Secrets,
}

impl Script<'_> {
    pub fn run(self, runner: &Runner, task: &Task, phase: &Phase) -> Result<()> {
        let shell = Shell {
            runner,
            folder: self.folder,
            prefixes: self.prefixes,
            variables: &self.variables.values,
            secrets: self.secrets,
            on_line: &|line| phase.script_line(line),
        };
        let Finished { status, tail } = task.wait(shell.run(self.text, self.file))?;
        if status.success() {
            Ok(())
        } else {
            Err(Error::Script {
                what: self.what,
                status,
                tail,
            })
        }
    }
}
