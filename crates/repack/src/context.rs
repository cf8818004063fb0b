//! The process's environment, read once, and the services that are set up from them.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use repack_build::{Access, Budget, Cache, LoadCommand, Services, Task};
use repack_channel::IndexReader;
use repack_error::Hinted;
use repack_http::{CleartextGuard, Secrets};
use repack_process::Runner;
use repack_remote::TokenMiddleware;
use repack_signing::SigningKey;
use tokio::runtime::Handle;
use url::Url;

use crate::catalog::Catalog;
use crate::global_options::GlobalOptions;
use crate::interruption::Interruption;
use crate::network::Network;
use crate::progress::Progress;
use crate::sandbox::SandboxArgs;
use crate::settings::{self, Settings};
use crate::{machine, output};

/// The variables that hold a URL which may carry credentials.
const URL_VARIABLES: [&str; 5] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "PIP_INDEX_URL",
];

pub struct Context {
    pub environ: BTreeMap<String, String>,
    pub catalog: Catalog,
    pub runtime: Handle,
    pub settings: Settings,
    pub interruption: Interruption,
    pub cleartext: CleartextGuard,
    pub signing_key: Option<Arc<SigningKey>>,
    /// Without links. `None` also for a pipe.
    key_file: Option<PathBuf>,
    /// The URL of the server that `REPACK_TOKEN` is for, where that is known beforehand.
    token_server: Option<String>,
    settings_file: Option<PathBuf>,
    sandbox: SandboxArgs,
    runner: OnceLock<Runner>,
}

/// What a command that fetches or builds works with.
pub struct Session {
    pub services: Arc<Services>,
    pub task: Task,
    /// Those in the URLs of the channels, the mirrors and the proxies.
    pub credentials: Secrets,
}

impl Context {
    /// `destination_url` is that of the server which the command copies packages to.
    pub fn new(
        options: &GlobalOptions,
        destination_url: Option<String>,
        sandbox: SandboxArgs,
        key_file: Option<&Path>,
        runtime: Handle,
    ) -> Result<Self> {
        let variables =
            std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
        let environ =
            BTreeMap::from_iter(variables.filter_map(|(name, value)| name.ok().zip(value.ok())));
        let named_server = environ.get("REPACK_SERVER").filter(|url| !url.is_empty());
        if named_server.is_some_and(|url| !Url::parse(url).is_ok_and(|url| url.has_host())) {
            bail!(Hinted::new(
                "REPACK_SERVER is not a URL",
                "give one such as https://conda.example.com"
            ));
        }
        let signing_key = key_file.map(SigningKey::read).transpose()?;
        let key_file = key_file.and_then(|file| file.canonicalize().ok());
        key_file
            .iter()
            .try_for_each(|file| sandbox.check_can_hide(file))?;
        Ok(Self {
            signing_key: signing_key.map(Arc::new),
            key_file,
            token_server: named_server.cloned().or(destination_url),
            cleartext: CleartextGuard {
                insecure_hosts: options.allow_insecure_host.clone(),
            },
            environ,
            catalog: Catalog::default(),
            interruption: Interruption::new(runtime.clone()),
            runtime,
            settings: Settings::load(options.config.as_deref())?,
            settings_file: options.config.clone(),
            sandbox,
            runner: OnceLock::new(),
        })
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

    fn token(&self) -> Option<String> {
        Some(self.variable("REPACK_TOKEN")?.trim().to_owned())
    }

    /// For changing the channel at `url`.
    pub fn token_for(&self, url: &str) -> Option<String> {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        let is_for_it = self
            .token_server
            .as_ref()
            .is_none_or(|server| origin(server) == origin(url));
        self.token().filter(|_| is_for_it)
    }

    /// `named` are the URLs that the command line has.
    fn token_middleware(&self, named: Vec<String>) -> TokenMiddleware {
        let candidates = self
            .token_server
            .clone()
            .map_or(named, |server| vec![server]);
        TokenMiddleware::new(self.token(), &candidates)
    }

    /// For reading the index at `url`, which needs no cache.
    pub fn index_reader(&self, url: &str) -> Result<IndexReader> {
        let mut credentials = Secrets::new();
        credentials.add_channel(url);
        credentials.add(&self.token().unwrap_or_default(), "***");
        output::mask_from_now_on(&credentials);
        let client = repack_http::client(false)?
            .with(self.token_middleware(vec![url.to_owned()]))
            .with(self.cleartext.clone());
        Ok(IndexReader::at(url, client.build()))
    }

    /// For a server that is told to reload.
    pub fn read_settings_again(&self) -> Result<Settings> {
        Settings::load(self.settings_file.as_deref())
    }

    pub fn cache(&self) -> Result<Cache> {
        self.cache_by(&self.settings)
    }

    pub fn cache_by(&self, settings: &Settings) -> Result<Cache> {
        let chosen = self
            .variable("REPACK_CACHE_DIR")
            .map(PathBuf::from)
            .or(settings.cache.clone());
        let default = dirs::cache_dir().map(|folder| folder.join("repack"));
        let folder = chosen
            .or(default)
            .context("there is no home folder; set REPACK_CACHE_DIR")?;
        Ok(Cache::open(&folder)?)
    }

    /// There is one, so that the sandbox is tried only once.
    pub fn runner(&self) -> Result<Runner> {
        if let Some(runner) = self.runner.get() {
            return Ok(runner.clone());
        }
        let own = [
            Some(self.cache()?.root),
            settings::folder().ok(),
            self.settings_file.clone(),
            self.key_file.clone(),
        ];
        let own = own.iter().flatten().flat_map(fs_err::canonicalize);
        let runner =
            Runner::with_sandbox(self.environ.clone(), self.sandbox.options(own.collect())?);
        Ok(self.runner.get_or_init(|| runner).clone())
    }

    /// Where dependencies come from, by rank.
    pub fn channels(&self, network: &Network) -> Vec<String> {
        let mut lists = [&network.channels, &self.settings.channels].into_iter();
        let channels = lists.find(|channels| !channels.is_empty());
        channels.cloned().unwrap_or(vec!["conda-forge".into()])
    }

    /// From here on, Ctrl-C ends child processes and removes the scratch folders.
    pub fn session(&self, network: &Network, local_channel: Option<&Path>) -> Result<Session> {
        let channels = self.channels(network);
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
            token: self.token_middleware([&network.named[..], &network.channels].concat()),
            cleartext: self.cleartext.clone(),
            offline: network.offline,
            allow_unverified: network.allow_unverified,
            private_file: self.key_file.clone(),
            runner: self.runner()?,
        };
        let credentials = self.credentials(&access, network);
        output::mask_from_now_on(&credentials);
        let session = Session {
            services: Arc::new(Services::new(access)?),
            task: Task::new(self.runtime.clone(), Arc::new(Progress::default())),
            credentials,
        };
        self.clean_up_when_stopped(&session)?;
        Ok(session)
    }

    fn credentials(&self, access: &Access, network: &Network) -> Secrets {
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
        for url in &network.named {
            credentials.add_channel(url);
        }
        if let Some(token) = &self.token() {
            credentials.add(token, "***");
        }
        for line in self.signing_key.iter().flat_map(|key| key.secret_lines()) {
            credentials.add(line, "***");
        }
        credentials
    }

    fn clean_up_when_stopped(&self, session: &Session) -> std::io::Result<()> {
        let services = session.services.clone();
        let task = session.task.clone();
        self.interruption.add_clean_up(move || {
            task.cancel();
            // A phase that is busy with the disk takes no notice, and may write into a folder while it goes.
            for _ in 0..2 {
                std::thread::sleep(Duration::from_millis(150));
                services.scratch.remove_all();
            }
        })
    }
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
