//! The options of the commands that run other people's code.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::{OsStringValueParser, TypedValueParser};
use repack_error::Hinted;
use repack_sandbox::{Code, Level, Sandbox, SandboxOptions, WantedLevel};

use crate::output;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxArgs {
    /// auto, or only `namespaces` or `landlock`, or `none` to run other people's code with your rights
    #[arg(
        long,
        env = "REPACK_SANDBOX",
        value_name = "LEVEL",
        default_value = "auto"
    )]
    sandbox: WantedLevel,
    /// Let confined code read this file or folder; repeatable
    #[arg(
        long,
        env = "REPACK_ALLOW_READ",
        value_name = "PATH",
        value_delimiter = ':', value_parser = OsStringValueParser::new().map(PathBuf::from)
    )]
    allow_read: Vec<PathBuf>,
    /// Let confined code change this file or folder; repeatable
    #[arg(
        long,
        env = "REPACK_ALLOW_WRITE",
        value_name = "PATH",
        value_delimiter = ':', value_parser = OsStringValueParser::new().map(PathBuf::from)
    )]
    allow_write: Vec<PathBuf>,
    /// Give the network to wheels' tests and to build backends
    #[arg(long, conflicts_with = "no_network")]
    allow_network: bool,
    /// Take the network from recipes' and packages' scripts
    #[arg(long)]
    no_network: bool,
}

impl SandboxArgs {
    /// `hidden` are repack's own files.
    pub fn options(&self, hidden: Vec<PathBuf>) -> Result<SandboxOptions> {
        Ok(SandboxOptions {
            level: self.sandbox,
            readable: existing(&self.allow_read, "--allow-read")?,
            writable: existing(&self.allow_write, "--allow-write")?,
            wheels_have_network: self.allow_network,
            scripts_lack_network: self.no_network,
            hidden,
        })
    }

    /// Nothing in a writable folder can be hidden, nor what is named as readable. `file` has no links.
    pub fn check_can_hide(&self, file: &Path) -> Result<()> {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let is_writable = self
            .allow_write
            .iter()
            .filter_map(real)
            .any(|folder| file.starts_with(folder));
        if is_writable
            || self
                .allow_read
                .iter()
                .filter_map(real)
                .any(|path| path == file)
        {
            bail!(Hinted::new(
                format!(
                    "--allow-read or --allow-write would give other people's code the key {}",
                    file.display()
                ),
                "keep the key elsewhere"
            ));
        }
        Ok(())
    }

    /// Fails early if `code` may not run here, and otherwise says what the sandbox cannot stop.
    pub fn announce(&self, sandbox: &Sandbox, code: Code) -> Result<()> {
        sandbox.admit(code)?;
        let level = sandbox.level();
        if level == Level::NONE && self.no_network {
            bail!(Hinted::new(
                "--no-network cannot be enforced without a sandbox",
                "use Linux 5.13 or later, and leave out `--sandbox none`"
            ));
        }
        let gaps = level.gaps();
        if !gaps.is_empty() {
            output::warning(format!(
                "the sandbox's level is {level}, so other people's code can {}",
                gaps.join("; ")
            ));
        }
        Ok(())
    }
}

fn existing(paths: &[PathBuf], option: &str) -> Result<Vec<PathBuf>> {
    // An empty variable names none.
    let paths = paths.iter().filter(|path| !path.as_os_str().is_empty());
    if let Some(missing) = paths.clone().find(|path| !path.exists()) {
        bail!(Hinted::new(
            format!("{option} names {}, which does not exist", missing.display()),
            "create it, or name the folder that will hold it"
        ));
    }
    Ok(paths.map(std::path::absolute).collect::<Result<_, _>>()?)
}
