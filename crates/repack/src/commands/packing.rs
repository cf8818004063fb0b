//! The options of the commands that write packages into a channel.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_build::{Budget, Options};
use repack_error::Hinted;
use repack_package::Compression;

use super::gpus::GpuOption;
use super::location::as_folder;
use crate::context::{self, Context};
use crate::{machine, output};

#[derive(clap::Args)]
pub struct Packing {
    /// The channel that receives the packages
    #[arg(long, default_value = "channel", value_name = "DIR")]
    output_dir: PathBuf,
    /// How hard to compress [default: default]
    #[arg(long, value_name = "fast|default|max")]
    compression: Option<Compression>,
    #[command(flatten)]
    gpu: GpuOption,
    /// The threads that all builds share; 1 also runs them one at a time [default: the number of cores]
    #[arg(short = 'j', long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

impl Packing {
    /// For a build that tests its packages and replaces none.
    pub fn options(&self, context: &Context) -> Result<Options> {
        if self.output_dir.to_string_lossy().contains("://") {
            let hint = format!(
                "build into one, then run `repack publish --to {}`",
                self.output_dir.display()
            );
            bail!(Hinted::new("--output-dir must be a folder", hint));
        }
        let seconds = |text: &str| {
            let hint = "set it to a number of seconds, as `date +%s` prints";
            let seconds = text.trim().parse::<u32>().map(u64::from);
            seconds.map_err(|_| Hinted::new(format!("SOURCE_DATE_EPOCH is `{text}`"), hint))
        };
        Ok(Options {
            output: self.output_dir.clone(),
            user: context.user(),
            signing_key: context.signing_key.clone(),
            compression: self.compression,
            gpus: self.gpu.gpus(context)?,
            now: SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
            source_date_epoch: context
                .variable("SOURCE_DATE_EPOCH")
                .map(seconds)
                .transpose()?,
            test: true,
            force: false,
            skip_existing: false,
            keep_going: false,
            locked: Vec::new(),
        })
    }

    pub fn budget(&self) -> Result<Budget> {
        budget(self.jobs)
    }

    pub fn say_how_to_install(
        &self,
        environment: &str,
        target: Subdir,
        channels: &[String],
        spec: &str,
    ) -> Result<()> {
        let platform = if Some(target) == Subdir::current() {
            String::new()
        } else {
            format!(" --platform {target}")
        };
        let mut words = vec![as_folder(&self.output_dir)];
        for channel in channels {
            let word = match Path::new(channel) {
                folder if folder.join("noarch").is_dir() => as_folder(folder),
                _ if channel.contains("://") => repack_http::public_url(channel),
                _ => channel.clone(),
            };
            if !words.contains(&word) {
                words.push(word);
            }
        }
        let options = shlex::try_join(words.iter().flat_map(|word| ["-c", word]))?;
        output::message(format!(
            "Install with: micromamba create -n {environment}{platform} {options} {spec}"
        ));
        Ok(())
    }
}

/// Also sets up the process's allocator and its pool of threads, so it must come first, and only once.
pub fn budget(jobs: Option<NonZeroUsize>) -> Result<Budget> {
    machine::release_large_blocks();
    let budget = context::budget(jobs);
    rayon::ThreadPoolBuilder::new()
        .num_threads(budget.threads())
        .build_global()?;
    Ok(budget)
}
