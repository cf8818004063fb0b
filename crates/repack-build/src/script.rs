//! Running a build or test script, with its output masked and reported.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use repack_env::{FailedLine, Shell, create_anew};
use repack_http::Secrets;
use repack_process::{Confinement, Runner};
use repack_recipe::Language;

use crate::error::{Error, Result};
use crate::failed_build::BuildEnvironment;
use crate::task::{Phase, Task};
use crate::variables::Variables;

/// A script with its environment.
pub(crate) struct Script<'a> {
    /// What messages call it.
    pub what: String,
    pub text: &'a str,
    /// What a line number of `text` refers to. `None` if repack composed the text.
    pub written_in: Option<String>,
    pub language: Language,
    /// A command to use in place of the language's own.
    pub interpreter: Option<&'a str>,
    /// Where the script is written, with its log beside it.
    pub file: &'a Path,
    pub folder: &'a Path,
    /// Activated in order.
    pub prefixes: &'a [&'a Path],
    pub variables: &'a Variables,
    pub secrets: &'a Secrets,
    pub confinement: Confinement,
}

impl Script<'_> {
    pub fn run(self, runner: &Runner, task: &Task, phase: &Phase) -> Result<()> {
        let shell = Shell {
            runner,
            confinement: &self.confinement.clone().reading(self.own_file()),
            folder: self.folder,
            prefixes: self.prefixes,
            variables: &self.variables.values,
            secrets: self.secrets,
            on_line: &|line| phase.script_line(line),
        };
        let finished = task.wait(shell.run(&self.as_bash()?, self.file))?;
        if finished.status.success() {
            return Ok(());
        }
        let failed_line = finished.failed_line.filter(|_| self.is_bash());
        Err(Error::Script {
            command: failed_line.and_then(|line| self.cite(&line)),
            what: self.what,
            status: finished.status,
            tail: finished.tail,
            advice: runner.sandbox().advice(self.confinement.code),
            environment: Box::new(BuildEnvironment::of(&shell)),
        })
    }

    fn is_bash(&self) -> bool {
        self.language == Language::Bash && self.interpreter.is_none()
    }

    fn cite(&self, FailedLine { number, text }: &FailedLine) -> Option<String> {
        let place = self.written_in.as_ref()?;
        Some(format!("line {number} of {place}, `{text}`"))
    }

    fn own_file(&self) -> PathBuf {
        let suffix = self.language.interpreter().suffix;
        self.file.with_extension(format!("own.{suffix}"))
    }

    /// Another language's script goes into a file of its own, which bash then hands to the interpreter.
    fn as_bash(&self) -> io::Result<String> {
        if self.is_bash() {
            return Ok(self.text.to_owned());
        }
        let known = self.language.interpreter();
        let file = self.own_file();
        create_anew(&file)?.write_all(self.text.as_bytes())?;
        let file = file.to_string_lossy();
        let file = shlex::try_quote(&file).map_err(io::Error::other)?;
        let command = format!("{} {file}", self.interpreter.unwrap_or(known.command));
        // The peers write the script into its working folder, so it can import what lies there.
        Ok(match self.language {
            Language::Python => {
                format!(r#"PYTHONPATH="$PWD${{PYTHONPATH:+:$PYTHONPATH}}" {command}"#)
            }
            _ => command,
        })
    }
}
