//! What every phase shares: the network, the cache, the caller's environment and the progress report.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rattler_conda_types::Subdir;
use repack_env::{Channels, Installer, PackageInfo, Solver, Tools};
use repack_process::Runner;
use repack_source::Fetcher;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::legacy::cache::{self, Cache, Scratch};
use crate::legacy::error::{Error, Result};

/// Told what is going on.
pub trait Reporter: Send + Sync {
    /// A phase begins, and the one before it has ended.
    fn phase(&self, name: &'static str, subject: &str);
    /// The bytes that the phase has got through, and their total if known.
    fn progress(&self, done: u64, total: Option<u64>);
    /// A line that a script printed.
    fn script_line(&self, line: &str);
    /// Something that the user should know.
    fn notice(&self, text: &str);
}

/// Where things come from.
#[derive(Debug, Clone)]
pub struct Access {
    /// The cache.
    pub cache: Cache,
    /// The channels for dependencies, by rank.
    pub channels: Vec<String>,
    /// A folder that, once it is a channel, ranks above them.
    pub local_channel: Option<PathBuf>,
    /// URL prefixes and their replacements.
    pub mirrors: Vec<(String, String)>,
    /// Whether only the cache may be used.
    pub offline: bool,
    /// Whether a download needs no checksum.
    pub allow_unverified: bool,
    /// The caller's environment variables.
    pub environ: BTreeMap<String, String>,
    /// A command that loads the library named after it, and prints why if it cannot.
    pub load_command: Vec<PathBuf>,
}

/// The means to fetch, solve, install and test. Its methods block.
pub struct Workshop {
    pub(crate) access: Access,
    pub(crate) environments: Arc<Environments>,
    /// Fetches sources.
    pub fetcher: Fetcher,
    pub(crate) reporter: Arc<dyn Reporter>,
    pub(crate) runtime: Handle,
    pub(crate) runner: Runner,
    interrupted: watch::Sender<bool>,
    scratch: Mutex<Option<PathBuf>>,
    _cache_in_use: fs_err::File,
}

pub(crate) fn this_platform() -> Subdir {
    Subdir::current().unwrap_or(Subdir::NoArch)
}

impl Workshop {
    /// Needs a multi-threaded tokio runtime to have been entered.
    pub fn new(access: Access, reporter: Arc<dyn Reporter>) -> Result<Self> {
        let client = repack_http::client(access.offline)?
            .with(repack_channel::S3Middleware)
            .build();
        let runner = Runner::new(access.environ.clone());
        let channels = Channels {
            client: client.clone(),
            cache: access.cache.0.clone(),
            names: access.channels.clone(),
            local: access.local_channel.clone(),
            offline: access.offline,
        };
        let environments = Environments {
            solver: Solver::new(&channels)?,
            installer: Installer::new(&channels, runner.clone()),
            info: PackageInfo::new(&channels),
            tools: Tools::new(channels, runner.clone()),
        };
        let Access {
            offline,
            allow_unverified,
            ..
        } = access;
        Ok(Self {
            fetcher: Fetcher {
                client,
                cache: access.cache.part("sources"),
                mirrors: access.mirrors.clone(),
                offline,
                allow_unverified,
            },
            environments: Arc::new(environments),
            reporter,
            runtime: Handle::current(),
            runner,
            interrupted: watch::Sender::new(false),
            scratch: Mutex::default(),
            _cache_in_use: access.cache.share()?,
            access,
        })
    }

    /// Runs `work` to its end. An interruption drops it, which ends its child processes.
    pub fn wait<T, E: Into<Error>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        let mut interrupted = self.interrupted.subscribe();
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = interrupted.wait_for(|stop| *stop) => Err(Error::Interrupted),
                outcome = work => outcome.map_err(Into::into),
            }
        })
    }

    /// Ends the child processes and removes the scratch folder. The caller should then exit.
    pub fn interrupt(&self) {
        self.interrupted.send_replace(true);
        // A phase that is busy with the disk takes no notice, and may write into the folder while it goes.
        for _ in 0..2 {
            std::thread::sleep(Duration::from_millis(150));
            let _ = self
                .scratch
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .as_deref()
                .map(cache::remove);
        }
    }

    pub(crate) fn scratch(&self, name: &str) -> Result<Scratch> {
        let scratch = self.access.cache.scratch(name)?;
        *self.scratch.lock().unwrap_or_else(PoisonError::into_inner) = Some(scratch.path.clone());
        Ok(scratch)
    }

    /// Calls `work` with an empty folder in the cache, which is removed afterwards.
    pub fn in_scratch<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&std::path::Path) -> Result<T, E>,
    ) -> Result<T, E> {
        work(&self.scratch("scratch")?.path)
    }

    /// The program of this name on the caller's `PATH`.
    pub(crate) fn on_path(&self, name: &str) -> Option<PathBuf> {
        std::env::split_paths(self.access.environ.get("PATH")?)
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
    }
}

pub(crate) struct Environments {
    pub solver: Solver,
    pub installer: Installer,
    pub info: PackageInfo,
    pub tools: Tools,
}
