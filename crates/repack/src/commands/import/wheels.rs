//! From the options of `import` to a choice of wheels.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_build::{Environments, Task};
use repack_error::Hinted;
use repack_http::Secrets;
use repack_import::Pip;
use repack_wheels::{
    Choice, IndexOptions, Indexes, Lock, PythonRelease, Requirements, Resolved, Target,
    is_lock_file,
};

use crate::context::Context;
use crate::network::Network;
use crate::{machine, output};

/// What most wheels are built for, if this machine does not say which it has.
const USUAL_GLIBC_MINOR: u64 = 28;

#[derive(clap::Args)]
pub struct Wheels {
    /// A project as pip takes it, a wheel's path or URL, or a pylock.toml
    #[arg(value_name = "REQUIREMENT", required_unless_present = "files")]
    requirements: Vec<String>,
    /// A requirements file or a pylock.toml; repeatable
    #[arg(short = 'r', long = "requirement", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The Python to import for, unless repack wrote the lock file
    #[arg(long, value_name = "X.Y")]
    python: Option<PythonRelease>,
    /// The platform to import for [default: this machine's]
    #[arg(long, value_name = "SUBDIR")]
    target_platform: Option<Subdir>,
    /// The index [default: pip's]
    #[arg(short = 'i', long, value_name = "URL", help_heading = "Indexes")]
    index_url: Option<String>,
    /// A further index; repeatable
    #[arg(long, value_name = "URL", help_heading = "Indexes")]
    extra_index_url: Vec<String>,
    /// A folder or a page of wheels; repeatable
    #[arg(short = 'f', long, value_name = "PLACE", help_heading = "Indexes")]
    find_links: Vec<String>,
    /// Use only --find-links
    #[arg(long, help_heading = "Indexes")]
    no_index: bool,
    /// Take a project only from this index or folder, if it has one of that name; repeatable
    #[arg(long, value_name = "PLACE", help_heading = "Indexes")]
    prefer_index: Vec<String>,
}

pub struct Chosen {
    pub choice: Choice,
    pub indexes: Indexes,
    pub is_from_lock: bool,
}

impl Wheels {
    pub fn choose(
        &self,
        network: &Network,
        environments: &Environments,
        context: &Context,
    ) -> Result<Chosen> {
        let session = context.session(network, None)?;
        let lock = self.lock()?;
        let target = self.target(lock.as_ref(), environments, &session.task)?;
        let pip = Pip {
            options: &self.index_options(context),
            services: &session.services,
            task: &session.task,
        };
        let resolved = match &lock {
            None => pip.resolve(&Requirements::new(&self.requirements, &self.files)?, target)?,
            Some(lock) => {
                let choice = lock.choose(target)?;
                Resolved {
                    indexes: pip.indexes_for(&choice)?,
                    choice: Ok(choice),
                    warnings: Vec::new(),
                }
            }
        };
        let mut credentials = Secrets::new();
        for url in resolved.indexes.urls() {
            credentials.add_url(url);
        }
        output::mask_from_now_on(&credentials);
        session.task.warn_of(&resolved.warnings);
        Ok(Chosen {
            choice: resolved.choice?,
            indexes: resolved.indexes,
            is_from_lock: lock.is_some(),
        })
    }

    fn lock(&self) -> Result<Option<Lock>> {
        let arguments = self.requirements.iter().map(Path::new);
        let all: Vec<_> = arguments
            .chain(self.files.iter().map(PathBuf::as_path))
            .collect();
        match all.iter().find(|path| is_lock_file(path)) {
            None => Ok(None),
            Some(path) if all.len() == 1 => Ok(Some(Lock::read(path)?)),
            Some(path) => bail!(Hinted::new(
                format!(
                    "{} is a whole choice of wheels, and takes no other requirements",
                    path.display()
                ),
                "import them in two runs"
            )),
        }
    }

    fn target(
        &self,
        lock: Option<&Lock>,
        environments: &Environments,
        task: &Task,
    ) -> Result<Target> {
        let Some(python) = self.python.or(lock.and_then(Lock::python)) else {
            let kind = clap::error::ErrorKind::MissingRequiredArgument;
            bail!(clap::Error::raw(
                kind,
                "--python is needed, as in --python 3.12\n"
            ));
        };
        let this_platform = machine::platform()?;
        let platform = self.target_platform.or(lock.and_then(Lock::platform));
        let glibc_minor = repack_env::glibc_minor();
        let target = Target::new(
            python,
            platform.unwrap_or(this_platform),
            glibc_minor.unwrap_or(USUAL_GLIBC_MINOR),
        )?;
        let newest = repack_import::newest_python_patch(target, environments, task)?;
        Ok(Target {
            python_patch: lock.and_then(Lock::python_patch).unwrap_or(newest),
            ..target
        })
    }

    fn index_options(&self, context: &Context) -> IndexOptions {
        IndexOptions {
            index_url: self.index_url.clone(),
            extra_index_urls: self.extra_index_url.clone(),
            find_links: self.find_links.clone(),
            no_index: self.no_index,
            preferred: self.prefer_index.clone(),
            insecure_hosts: context.cleartext.insecure_hosts.clone(),
        }
    }
}
