//! The process's surroundings, read once, and the options that several commands share.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use repack_build::{Access, Budget, Cache, LoadCommand, Services, Task};
use repack_channel::TokenMiddleware;
use repack_http::{IndexAccess, Secrets};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::catalog::Catalog;
use crate::progress::Progress;
use crate::settings::Settings;
use crate::{machine, output};

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;
/// The variables that hold a URL which may carry credentials.
const URL_VARIABLES: [&str; 5] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "PIP_INDEX_URL",
];

#[derive(clap::Args, Clone, Default)]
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
    pub offline: bool,
    /// Accept downloads that have no checksum
    #[arg(long)]
    pub allow_unverified: bool,
    #[arg(skip)]
    pub index_access: IndexAccess,
    /// The URLs of the packages and channels that the command is about.
    #[arg(skip)]
    named: Vec<String>,
    /// Ranks above `channels`.
    #[arg(skip)]
    first_channel: Option<String>,
}

impl Network {
    /// If a `repack serve` answers at one of `urls`, it gets `REPACK_TOKEN`.
    pub fn naming(&self, urls: impl IntoIterator<Item = String>) -> Self {
        Self {
            named: urls.into_iter().collect(),
            ..self.clone()
        }
    }

    /// Dependencies then come from `channel` first.
    pub fn after(self, channel: String) -> Self {
        Self {
            first_channel: Some(channel),
            ..self
        }
    }
}

fn mirror(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok((from.into(), to.into())),
        _ => Err("expected FROM=TO"),
    }
}

pub struct Context {
    pub environ: BTreeMap<String, String>,
    pub catalog: Catalog,
    pub runtime: Handle,
    pub settings: Settings,
    /// Held from an interruption until the process exits.
    clean_ups: Arc<Mutex<Vec<CleanUp>>>,
}

type CleanUp = Box<dyn Fn() + Send>;

/// What a command that fetches or builds works with.
pub struct Session {
    pub services: Arc<Services>,
    pub task: Task,
    /// Those in the URLs of the channels, the mirrors and the proxies.
    pub credentials: Secrets,
}

impl Context {
    pub fn new(config: Option<&Path>, runtime: Handle) -> Result<Self> {
        let variables =
            std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
        Ok(Self {
            environ: variables
                .filter_map(|(name, value)| name.ok().zip(value.ok()))
                .collect(),
            catalog: Catalog::default(),
            runtime,
            settings: Settings::load(config)?,
            clean_ups: Arc::default(),
        })
    }

    /// After an interruption this never returns, and the clean-up ends the process.
    pub fn stop_if_interrupted(&self) {
        drop(self.clean_ups.lock());
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environ
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// For the history of a folder or a bucket. A container often sets neither variable.
    pub fn user(&self) -> String {
        let name = self.variable("USER").or(self.variable("LOGNAME"));
        let by_number = || format!("uid {}", rustix::process::getuid().as_raw());
        name.map_or_else(by_number, str::to_owned)
    }

    /// For a `repack serve`.
    pub fn token(&self) -> Option<String> {
        Some(self.variable("REPACK_TOKEN")?.trim().to_owned())
    }

    pub fn cache(&self) -> Result<Cache> {
        let chosen = self
            .variable("REPACK_CACHE_DIR")
            .map(PathBuf::from)
            .or(self.settings.cache.clone());
        let default = dirs::cache_dir().map(|folder| folder.join("repack"));
        let folder = chosen
            .or(default)
            .context("there is no home folder; set REPACK_CACHE_DIR")?;
        Ok(Cache {
            root: std::path::absolute(folder)?,
        })
    }

    /// Completes when the user or the system asks the process to stop.
    pub fn stop_signal(&self) -> Result<impl Future<Output = ()> + use<>> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }

    /// From here on, Ctrl-C ends child processes and removes the scratch folders.
    pub fn session(&self, network: &Network, local_channel: Option<&Path>) -> Result<Session> {
        let channels = [&network.channels, &self.settings.channels]
            .into_iter()
            .find(|channels| !channels.is_empty());
        let channels = channels.cloned().unwrap_or(vec!["conda-forge".into()]);
        let first = network
            .first_channel
            .clone()
            .filter(|first| !channels.contains(first));
        let access = Access {
            cache: self.cache()?,
            channels: first.into_iter().chain(channels).collect(),
            local_channel: local_channel.map(Path::to_owned),
            mirrors: self.settings.mirrors_with(&network.mirrors),
            index_access: network.index_access.clone(),
            token: TokenMiddleware {
                token: self.token(),
                named: [&network.named[..], &network.channels].concat(),
            },
            offline: network.offline,
            allow_unverified: network.allow_unverified,
            environ: self.environ.clone(),
        };
        let credentials = self.credentials(&access);
        output::mask_from_now_on(&credentials);
        let session = Session {
            services: Arc::new(Services::new(access)?),
            task: Task::new(self.runtime.clone(), Arc::new(Progress::default())),
            credentials,
        };
        self.clean_up_when_stopped(&session)?;
        Ok(session)
    }

    fn credentials(&self, access: &Access) -> Secrets {
        let mut credentials = Secrets::new();
        for channel in &access.channels {
            credentials.add_channel(channel);
        }
        for (_, replacement) in &access.mirrors {
            credentials.add_url(replacement);
        }
        for url in URL_VARIABLES.iter().filter_map(|name| self.variable(name)) {
            credentials.add_url(url);
        }
        for url in &access.token.named {
            credentials.add_channel(url);
        }
        if let Some(token) = &access.token.token {
            credentials.add(token, "***");
        }
        credentials
    }

    fn clean_up_when_stopped(&self, session: &Session) -> Result<()> {
        let services = session.services.clone();
        let task = session.task.clone();
        self.when_interrupted(move || {
            task.cancel();
            // A phase that is busy with the disk takes no notice, and may write into a folder while it goes.
            for _ in 0..2 {
                std::thread::sleep(Duration::from_millis(150));
                services.scratch.remove_all();
            }
        })
    }

    /// From here on, Ctrl-C runs `clean_up`, then those that were given earlier, and ends the process.
    pub fn when_interrupted(&self, clean_up: impl Fn() + Send + 'static) -> Result<()> {
        let mut clean_ups = self
            .clean_ups
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if clean_ups.is_empty() {
            let stop = self.stop_signal()?;
            let shared = self.clean_ups.clone();
            self.runtime.spawn(async {
                stop.await;
                std::thread::spawn(move || clean_up_and_exit(&shared));
            });
        }
        clean_ups.push(Box::new(clean_up));
        Ok(())
    }
}

fn clean_up_and_exit(clean_ups: &Mutex<Vec<CleanUp>>) {
    let clean_ups = clean_ups.lock().unwrap_or_else(PoisonError::into_inner);
    for clean_up in clean_ups.iter().rev() {
        clean_up();
    }
    output::hide_progress();
    output::message("interrupted");
    std::process::exit(INTERRUPTED);
}

/// By default every core. Scripts and the page cache need memory too, so repack's own work gets half.
pub fn budget(threads: Option<NonZeroUsize>) -> Budget {
    Budget::new(
        threads.unwrap_or_else(machine::cores),
        machine::memory_bytes() / 2,
    )
}

/// repack is its own load harness.
pub fn load_command() -> Result<LoadCommand> {
    Ok(LoadCommand {
        program: std::env::current_exe()?,
        args: vec!["load-library".into()],
    })
}
