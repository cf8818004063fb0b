//! From the user's options and a kind of code to a request for the helper.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use repack_error::Hinted;
use serde::{Deserialize, Serialize};

use crate::helper::landlock_abi;
use crate::level::{Level, WantedLevel};
use crate::policy::{Access, Policy};
use crate::protocol::{Control, Program, Request};
use crate::system;

/// These name files that a program with the network needs.
const CERTIFICATE_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"];

/// The user's choices. The paths are absolute.
#[derive(Debug, Clone, Default)]
pub struct SandboxOptions {
    pub level: WantedLevel,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub wheels_have_network: bool,
    pub scripts_lack_network: bool,
    /// repack's own settings, tokens and cache, and any signing key.
    pub hidden: Vec<PathBuf>,
}

/// Whose code a program runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    /// A recipe's or a conda package's script.
    Script,
    /// A library that is being loaded.
    Library,
    /// A wheel's modules or a build backend, which the user may never have heard of.
    Wheel,
}

/// What one program gets beside the system's files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Confinement {
    pub code: Code,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

impl Confinement {
    pub fn new(code: Code) -> Self {
        Self {
            code,
            readable: Vec::new(),
            writable: Vec::new(),
        }
    }

    pub fn reading(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Under a writable folder, a path needs no grant, and an earlier program may have made it a link to anything.
    fn outermost<'a>(&'a self, paths: &'a [PathBuf]) -> impl Iterator<Item = &'a PathBuf> {
        let is_inside = |path: &PathBuf| {
            self.writable
                .iter()
                .any(|folder| path != folder && path.starts_with(folder))
        };
        paths.iter().filter(move |path| !is_inside(path))
    }

    /// repack must not follow a link under `path` afterwards, since the program may have made it.
    pub fn writing(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }
}

/// It looks at the machine only once a program is to be confined.
pub struct Sandbox {
    options: SandboxOptions,
    environ: BTreeMap<String, String>,
    system: OnceLock<Policy>,
    level: OnceLock<Level>,
}

impl Sandbox {
    pub fn new(options: SandboxOptions, environ: BTreeMap<String, String>) -> Self {
        Self {
            options,
            environ,
            system: OnceLock::new(),
            level: OnceLock::new(),
        }
    }

    /// The strongest that works here. Only a trial tells: Ubuntu lets a process make a namespace, but not mount in it.
    pub fn level(&self) -> Level {
        *self.level.get_or_init(|| {
            let mut candidates = self.options.level.candidates(landlock_abi()).into_iter();
            let works = |level: &Level| {
                let outcome = self.try_level(*level);
                outcome
                    .inspect_err(|error| tracing::debug!("no sandbox of {level}: {error}"))
                    .is_ok()
            };
            candidates.find(works).unwrap_or(Level::NONE)
        })
    }

    fn try_level(&self, level: Level) -> io::Result<()> {
        let (control, mut command) = Control::with_helper()?;
        let mut helper = command.spawn()?;
        drop(command);
        let sent = control.send(&self.request_at(level, &Confinement::new(Code::Wheel)));
        if sent.is_err() {
            helper.kill()?;
        }
        helper.wait()?;
        match sent.and_then(|()| control.status())? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(format!("the trial ended with {status}"))),
        }
    }

    /// Fails if `code` may not run at the level that this machine offers.
    pub fn admit(&self, code: Code) -> Result<(), Hinted> {
        let cause = match self.options.level {
            _ if self.level() != Level::NONE => return Ok(()),
            WantedLevel::None => return Ok(()),
            WantedLevel::Auto if code != Code::Wheel => return Ok(()),
            WantedLevel::Auto => {
                "this machine offers neither namespaces nor Landlock, so wheels and build backends would run with your files and your network"
            }
            _ => "this machine does not offer the level of --sandbox",
        };
        Err(Hinted::new(
            cause,
            "-v tells why; use Linux 5.13 or later, or accept the risk with `--sandbox none`",
        ))
    }

    /// Whether it is one of the paths that are hidden by name. It has no links.
    pub fn is_private(&self, path: &Path) -> bool {
        self.options.hidden.iter().any(|hidden| hidden == path)
    }

    pub fn can_read(&self, confinement: &Confinement, path: &Path) -> bool {
        self.level() == Level::NONE || self.policy(confinement).can_read(path)
    }

    /// For an error of `code`: the options that would let it do more. `None` if nothing is confined.
    pub fn advice(&self, code: Code) -> Option<String> {
        let level = self.level();
        let mut advice =
            "it ran in a sandbox, where --allow-read PATH and --allow-write PATH grant more files"
                .to_owned();
        match code {
            _ if level == Level::NONE => return None,
            _ if self.has_network(code) => {}
            Code::Wheel => advice += ", and --allow-network the network",
            Code::Script => advice += "; --no-network has taken the network",
            Code::Library => {}
        }
        if !level.allows_moves() {
            advice +=
                "; before Linux 5.19, only `--sandbox none` lets it move a file between folders";
        }
        Some(advice)
    }

    /// `None` if there is no sandbox to run it in.
    pub fn request(
        &self,
        confinement: &Confinement,
        mut program: Program,
    ) -> Result<Option<Request>, Hinted> {
        self.admit(confinement.code)?;
        if self.level() == Level::NONE {
            return Ok(None);
        }
        let mut request = self.request_at(self.level(), confinement);
        let variables = &mut program.variables;
        if let Some(path) = variables.get_mut("PATH") {
            // Under Landlock, a shell would find a program there and then fail to start it.
            let usable = std::env::split_paths(path).filter(|folder| {
                !folder.is_absolute() || !folder.exists() || request.policy.can_read(folder)
            });
            *path = std::env::join_paths(usable).expect("they were joined before");
        }
        if !request.has_network {
            // A proxy's URL may have a password.
            variables.retain(|name, _| !name.to_lowercase().ends_with("_proxy"));
        }
        // git stops at a settings file that it cannot read.
        variables.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
        // The service that knows the user's name may be out of reach.
        if let Some(user) = self.variable("LOGNAME").or(self.variable("USER")) {
            variables.entry("LOGNAME".into()).or_insert(user.into());
        }
        request.program = Some(program);
        Ok(Some(request))
    }

    fn request_at(&self, level: Level, confinement: &Confinement) -> Request {
        let granted = self.options.readable.iter().chain(&self.options.writable);
        let in_home = granted.filter_map(|path| {
            let inside = path.strip_prefix(self.variable("HOME")?).ok()?;
            let is_plain = inside.iter().all(|name| name != "..") && inside.file_name().is_some();
            is_plain.then(|| (inside.to_owned(), path.clone()))
        });
        Request {
            level,
            policy: self.policy(confinement),
            has_network: self.has_network(confinement.code),
            temporary: self.variable("TMPDIR").unwrap_or("/tmp").into(),
            in_home: in_home.collect(),
            program: None,
        }
    }

    fn has_network(&self, code: Code) -> bool {
        match code {
            Code::Script => !self.options.scripts_lack_network,
            Code::Library => false,
            Code::Wheel => self.options.wheels_have_network,
        }
    }

    fn policy(&self, confinement: &Confinement) -> Policy {
        let system = self.system.get_or_init(|| {
            let mut policy = system::policy(self.variable("HOME").map(Path::new));
            self.options
                .hidden
                .iter()
                .for_each(|path| policy.hide(path));
            policy
        });
        let mut readable = self.options.readable.clone();
        readable.extend(confinement.outermost(&confinement.readable).cloned());
        if confinement.code != Code::Wheel {
            readable.extend(system::program_folders(
                self.variable("PATH").unwrap_or_default(),
            ));
        }
        if self.has_network(confinement.code) {
            let files = CERTIFICATE_VARIABLES
                .iter()
                .filter_map(|name| self.variable(name));
            readable.extend(files.map(PathBuf::from));
        }
        let mut policy = system.clone();
        for path in &readable {
            policy.grant(path, Access::Read);
        }
        for path in self
            .options
            .writable
            .iter()
            .chain(confinement.outermost(&confinement.writable))
        {
            policy.grant(path, Access::Write);
        }
        policy
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let value = self.environ.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }
}
