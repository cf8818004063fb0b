//! Running a script under bash in activated environments.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitStatus;

use rattler_conda_types::Subdir;
use rattler_shell::activation::Activator;
use rattler_shell::shell::Bash;
use repack_http::Secrets;
use repack_process::{Confinement, Inherit, Process, Runner, remove};

use crate::error::{Error, failed};
use crate::trace::{FailedLine, RECORD_EXTENSION, Traced};

const TAIL_LINES: usize = 25;

/// The environment of a script.
pub struct Shell<'a> {
    pub runner: &'a Runner,
    pub confinement: &'a Confinement,
    /// Where it runs.
    pub folder: &'a Path,
    /// Activated in order, so the last one leads `PATH`.
    pub prefixes: &'a [&'a Path],
    /// Its environment, beside [`Inherit::Basics`].
    pub variables: &'a BTreeMap<String, String>,
    /// Masked before its output goes anywhere.
    pub secrets: &'a Secrets,
    pub on_line: &'a (dyn Fn(&str) + Sync),
}

/// How a script ended.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    /// The last lines of its output.
    pub tail: String,
    /// Masked. Unknown if a signal ended the script, or its last command failed without `errexit`.
    pub failed_line: Option<FailedLine>,
}

impl Shell<'_> {
    /// Writes `text` to `file` after the activation, and runs it with `errexit`. The log goes beside it.
    pub async fn run(&self, text: &str, file: &Path) -> Result<Finished, Error> {
        let script = Traced::new(&self.activation()?, text);
        create_anew(file)?.write_all(script.contents().as_bytes())?;
        let record_file = file.with_added_extension(RECORD_EXTENSION);
        create_anew(&record_file)?;
        let confinement = self.confinement.clone().reading(file).writing(&record_file);
        let bash = self.bash().arg(file);
        let mut log = io::BufWriter::new(create_anew(&file.with_extension("log"))?);
        let mut tail = VecDeque::new();
        let record = |line: String| {
            let line = self.secrets.mask_log(&line);
            writeln!(log, "{line}")?;
            (self.on_line)(&line);
            if tail.len() == TAIL_LINES {
                tail.pop_front();
            }
            tail.push_back(line);
            Ok(())
        };
        let status = self
            .runner
            .confined(confinement)
            .stream(&bash, record)
            .await?;
        log.flush()?;
        let record = fs_err::read_to_string(&record_file).unwrap_or_default();
        remove(&record_file)?;
        let failed_line = script.failed_line(&record).map(|line| FailedLine {
            text: self.secrets.mask_log(&line.text),
            ..line
        });
        Ok(Finished {
            status,
            tail: Vec::from(tail).join("\n"),
            failed_line,
        })
    }

    /// Hands the terminal to a bash in this environment, whose start-up commands go into `file`.
    pub async fn open(&self, file: &Path) -> Result<ExitStatus, Error> {
        let commands = self.activation()? + "PS1='(repack) \\W\\$ '\n";
        create_anew(file)?.write_all(commands.as_bytes())?;
        let mut bash = self.bash().arg("--rcfile").arg(file).arg("-i");
        if let Some(terminal) = self.runner.environ().get("TERM") {
            bash = bash.variable("TERM", terminal);
        }
        let runner = self.runner.confined(self.confinement.clone().reading(file));
        Ok(runner.attach(&bash).await?)
    }

    fn bash(&self) -> Process {
        let mut bash = Process::new("bash", Inherit::Basics).in_folder(self.folder);
        for (name, value) in self.variables {
            bash = bash.variable(name, value);
        }
        bash
    }

    fn activation(&self) -> Result<String, Error> {
        self.prefixes
            .iter()
            .map(|prefix| activation(prefix))
            .collect()
    }
}

/// An earlier script may have left a link there.
pub fn create_anew(file: &Path) -> io::Result<fs_err::File> {
    remove(file)?;
    fs_err::File::create_new(file)
}

/// Activation reads these files outside the sandbox, and hands their values to the script.
fn refuse_linked_variables(prefix: &Path) -> io::Result<()> {
    let packages = std::fs::read_dir(prefix.join("etc/conda/env_vars.d"));
    let files = packages
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for file in files.chain([prefix.join("conda-meta/state")]) {
        if file
            .canonicalize()
            .is_ok_and(|real| !real.starts_with(prefix))
        {
            return Err(io::Error::other(format!(
                "{} leads out of its environment",
                file.display()
            )));
        }
    }
    Ok(())
}

/// `text` as one word of a bash command.
pub(crate) fn quoted(text: &str) -> Result<String, Error> {
    let word = shlex::try_quote(text).map_err(failed("cannot write a command for bash"))?;
    Ok(word.into_owned())
}

fn activation(prefix: &Path) -> Result<String, Error> {
    refuse_linked_variables(prefix)?;
    let platform = Subdir::current().unwrap_or(Subdir::NoArch);
    let activator = Activator::from_path(prefix, Bash::default(), platform)
        .map_err(failed("cannot activate the environment"))?;
    let mut lines = vec![
        format!("export CONDA_PREFIX={}", quoted(&prefix.to_string_lossy())?),
        r#"export PATH="$CONDA_PREFIX/bin:$PATH""#.to_owned(),
    ];
    for (name, value) in activator
        .env_vars
        .iter()
        .chain(&activator.post_activation_env_vars)
    {
        lines.push(format!("export {}", quoted(&format!("{name}={value}"))?));
    }
    for script in &activator.activation_scripts {
        // Under CONDA_BUILD, compilers' scripts list every variable that they set.
        lines.push(format!(
            ". {} > /dev/null",
            quoted(&script.to_string_lossy())?
        ));
    }
    Ok(lines.join("\n") + "\n")
}
