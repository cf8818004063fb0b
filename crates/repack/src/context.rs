//! The process's surroundings, read once, and the options that several commands share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use repack_build::{Access, Cache, Workshop};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::catalog::Catalog;
use crate::output;
use crate::progress::Progress;
use crate::settings::Settings;

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Network")]
pub struct Network {
    /// Where dependencies come from; repeatable [default: conda-forge]
    #[arg(short = 'c', long = "channel", value_name = "CHANNEL")]
    channels: Vec<String>,
    /// Fetch URLs that start with FROM from TO, a URL or a folder; repeatable
    #[arg(long = "mirror", value_name = "FROM=TO", value_parser = mirror)]
    mirrors: Vec<(String, String)>,
    /// Use only the cache and local files
    #[arg(long)]
    offline: bool,
    /// Accept downloads that have no checksum
    #[arg(long)]
    pub allow_unverified: bool,
}

fn mirror(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(from, to)| !from.is_empty() && !to.is_empty())
        .map(|(from, to)| (from.into(), to.into()))
        .ok_or("expected FROM=TO")
}

pub struct Context {
    pub environ: BTreeMap<String, String>,
    pub progress: Arc<Progress>,
    pub catalog: Catalog,
    pub runtime: Handle,
    settings: Settings,
    /// Held from an interruption until the process exits.
    cleaning_up: Arc<Mutex<()>>,
}

impl Context {
    pub fn new(config: Option<&Path>, runtime: Handle) -> Result<Self> {
        let environ = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect();
        Ok(Self {
            environ,
            progress: Arc::default(),
            catalog: Catalog::default(),
            runtime,
            settings: Settings::load(config)?,
            cleaning_up: Arc::default(),
        })
    }

    /// Clears the progress bar. After an interruption it never returns, and the clean-up ends the process.
    pub fn finish(&self) {
        drop(self.cleaning_up.lock());
        self.progress.finish();
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environ
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn cache(&self) -> Result<Cache> {
        let chosen = self
            .variable("REPACK_CACHE_DIR")
            .map(PathBuf::from)
            .or(self.settings.cache.clone());
        let folder = chosen
            .or(dirs::cache_dir().map(|folder| folder.join("repack")))
            .context("there is no home folder; set REPACK_CACHE_DIR")?;
        Ok(Cache(std::path::absolute(folder)?))
    }

    /// Completes when the user or the system asks the process to stop.
    pub fn stop_signal(&self) -> Result<impl Future<Output = ()> + use<>> {
        let (mut interrupt, mut terminate) = (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        );
        Ok(async move {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        })
    }

    /// From here on, Ctrl-C ends child processes and removes the scratch folder.
    pub fn workshop(
        &self,
        network: &Network,
        local_channel: Option<&Path>,
    ) -> Result<Arc<Workshop>> {
        let channels = [&network.channels, &self.settings.channels]
            .into_iter()
            .find(|channels| !channels.is_empty());
        let access = Access {
            cache: self.cache()?,
            channels: channels.cloned().unwrap_or(vec!["conda-forge".into()]),
            local_channel: local_channel.map(Path::to_owned),
            mirrors: self.settings.mirrors_with(&network.mirrors),
            offline: network.offline,
            allow_unverified: network.allow_unverified,
            environ: self.environ.clone(),
            load_command: vec![std::env::current_exe()?, "load-library".into()],
        };
        let workshop = Arc::new(Workshop::new(access, self.progress.clone())?);
        let (stop, running, progress) =
            (self.stop_signal()?, workshop.clone(), self.progress.clone());
        let cleaning_up = self.cleaning_up.clone();
        self.runtime.spawn(async move {
            stop.await;
            let _held = cleaning_up.lock();
            running.interrupt();
            progress.finish();
            output::message("interrupted");
            std::process::exit(INTERRUPTED);
        });
        Ok(workshop)
    }
}
