//! Running a script under bash in activated environments.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rattler_conda_types::Subdir;
use rattler_shell::activation::Activator;
use rattler_shell::shell::Bash;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::{Error, failed};

const TAIL_LINES: usize = 25;
const MAX_LINE_BYTES: u64 = 1 << 16;

/// The surroundings of a script.
pub struct Shell<'a> {
    /// Where it runs.
    pub folder: &'a Path,
    /// Activated in order, so the last one leads `PATH`.
    pub prefixes: &'a [&'a Path],
    /// All of its environment variables.
    pub variables: &'a BTreeMap<String, String>,
    /// Values that are masked in its output.
    pub secrets: &'a [String],
    /// Told each line of its output.
    pub on_line: &'a (dyn Fn(&str) + Sync),
}

/// How a script ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status.
    pub status: std::process::ExitStatus,
    /// The last lines of its output.
    pub tail: String,
    /// The file with all of its output.
    pub log: PathBuf,
}

/// Ends whatever the script started, also when the build is interrupted.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // The group is gone already if the script left nothing running.
        let _ = self
            .0
            .map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

impl Shell<'_> {
    /// Writes `text` to `file` after the activation, and runs it with `errexit`. The log goes beside it.
    pub async fn run(&self, text: &str, file: &Path) -> Result<Finished, Error> {
        fs_err::write(file, format!("{}set -e\n{text}\n", self.activation()?))?;
        let (reader, writer) = io::pipe()?;
        let mut command = tokio::process::Command::new("bash");
        command
            .arg(file)
            .current_dir(self.folder)
            .env_clear()
            .envs(self.variables)
            .process_group(0);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .map_err(failed("cannot start bash"))?;
        drop(command);
        let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let (sender, mut lines) = tokio::sync::mpsc::channel(256);
        std::thread::spawn(move || {
            let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
            while (&mut reader)
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .is_ok_and(|length| length > 0)
            {
                if sender
                    .blocking_send(
                        String::from_utf8_lossy(&std::mem::take(&mut line))
                            .trim_end()
                            .to_owned(),
                    )
                    .is_err()
                {
                    break;
                }
            }
        });
        let log = file.with_extension("log");
        let (mut log_file, mut tail) = (
            io::BufWriter::new(fs_err::File::create(&log)?),
            VecDeque::new(),
        );
        let wait = async {
            let status = child.wait().await;
            drop(group);
            status
        };
        let record = async {
            while let Some(line) = lines.recv().await {
                let line = self
                    .secrets
                    .iter()
                    .fold(repack_http::redact(&line), |line, secret| {
                        line.replace(secret, "***")
                    });
                writeln!(log_file, "{line}")?;
                (self.on_line)(&line);
                tail.drain(..tail.len().saturating_sub(TAIL_LINES - 1));
                tail.push_back(line);
            }
            log_file.flush()
        };
        let (status, ()) = tokio::try_join!(wait, record)?;
        Ok(Finished {
            status,
            tail: Vec::from(tail).join("\n"),
            log,
        })
    }

    fn activation(&self) -> Result<String, Error> {
        let quote = |text: &str| {
            shlex::try_quote(text)
                .map(|quoted| quoted.into_owned())
                .map_err(failed("cannot activate the environment"))
        };
        let mut lines = Vec::new();
        for prefix in self.prefixes {
            let platform = Subdir::current().unwrap_or(Subdir::NoArch);
            let activator = Activator::from_path(prefix, Bash::default(), platform)
                .map_err(failed("cannot activate the environment"))?;
            lines.push(format!(
                "export CONDA_PREFIX={}",
                quote(&prefix.to_string_lossy())?
            ));
            lines.push(r#"export PATH="$CONDA_PREFIX/bin:$PATH""#.to_owned());
            for (name, value) in activator
                .env_vars
                .iter()
                .chain(&activator.post_activation_env_vars)
            {
                lines.push(format!("export {}", quote(&format!("{name}={value}"))?));
            }
            for script in &activator.activation_scripts {
                // Under CONDA_BUILD, compilers' scripts list every variable that they set.
                lines.push(format!(
                    ". {} > /dev/null",
                    quote(&script.to_string_lossy())?
                ));
            }
        }
        Ok(lines.iter().flat_map(|line| [line, "\n"]).collect())
    }
}
