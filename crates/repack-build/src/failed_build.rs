//! Returning to the place where a build failed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use repack_env::Shell;
use repack_http::Secrets;
use repack_process::{Code, Confinement, Runner};
use serde::{Deserialize, Serialize};

use crate::cache::{Cache, LOCK};

/// In a kept folder, if it was a script that failed.
const SURROUNDINGS: &str = "shell.json";

/// Where and with what a script ran. It holds no secret.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BuildEnvironment {
    folder: PathBuf,
    prefixes: Vec<PathBuf>,
    variables: BTreeMap<String, String>,
    /// The names of the secret variables.
    withheld: Vec<String>,
    confinement: Option<Confinement>,
}

impl BuildEnvironment {
    pub(crate) fn of(shell: &Shell) -> Self {
        let mut environment = Self {
            folder: shell.folder.to_owned(),
            prefixes: shell.prefixes.iter().map(PathBuf::from).collect(),
            confinement: Some(shell.confinement.clone()),
            ..Self::default()
        };
        for (name, value) in shell.variables {
            if shell.secrets.mask_log(value) == *value {
                environment.variables.insert(name.clone(), value.clone());
            } else {
                environment.withheld.push(name.clone());
            }
        }
        environment
    }

    pub(crate) fn save(&self, kept: &Path) -> io::Result<()> {
        fs_err::write(kept.join(SURROUNDINGS), serde_json::to_vec(self)?)
    }
}

/// The kept folder of a failed build, which stays as long as this does.
#[derive(Debug)]
pub struct FailedBuild {
    pub folder: PathBuf,
    environment: Option<BuildEnvironment>,
    _locks: [fs_err::File; 2],
}

impl FailedBuild {
    pub fn last(cache: &Cache) -> io::Result<Option<Self>> {
        let cache_in_use = cache.share()?;
        let Some(folder) = cache.last_failure() else {
            return Ok(None);
        };
        let lock = fs_err::File::open(folder.join(LOCK))?;
        lock.file().lock_shared()?;
        let file = folder.join(SURROUNDINGS);
        let mut environment = None;
        if file.exists() {
            environment = Some(serde_json::from_slice(&fs_err::read(file)?)?);
        }
        Ok(Some(Self {
            folder,
            environment,
            _locks: [cache_in_use, lock],
        }))
    }

    /// Otherwise the audit or the recipe stopped it, and there are no variables to restore.
    pub fn failed_in_script(&self) -> bool {
        self.environment.is_some()
    }

    /// Runs an interactive bash, in the script's sandbox. Secret variables come from the caller, as they did for the build.
    pub async fn open_shell(self, runner: &Runner) -> Result<ExitStatus, repack_env::Error> {
        let mut environment = self.environment.unwrap_or_else(|| BuildEnvironment {
            folder: self.folder.clone(),
            ..BuildEnvironment::default()
        });
        for name in environment.withheld {
            if let Some(value) = runner.environ().get(&name) {
                environment.variables.insert(name, value.clone());
            }
        }
        let prefixes: Vec<_> = environment.prefixes.iter().map(PathBuf::as_path).collect();
        let confinement = environment
            .confinement
            .unwrap_or(Confinement::new(Code::Script));
        let shell = Shell {
            runner,
            confinement: &confinement.reading(&self.folder),
            folder: &environment.folder,
            prefixes: &prefixes,
            variables: &environment.variables,
            secrets: &Secrets::new(),
            on_line: &|_| {},
        };
        shell.open(&self.folder.join("shell.rc")).await
    }
}
