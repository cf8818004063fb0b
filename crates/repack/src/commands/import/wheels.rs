//! From the options of `import` to a choice of wheels.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use pep508_rs::{ExtraName, PackageName};
use rattler_conda_types::Subdir;
use repack_build::Environments;
use repack_http::Secrets;
use repack_import::{CondaEnvironment, Pip, SourceBuilder};
use repack_wheels::{
    Choice, CondaPart, IndexOptions, Indexes, Inputs, Lock, PythonRelease, Selection, Target,
    Wanted,
};

use crate::context::{Context, Session};
use crate::network::Network;
use crate::{machine, output};

/// In conda, the channels of the user's settings, which by default are Anaconda's.
const DEFAULT_CHANNELS: &str = "defaults";

/// What most wheels are built for, if this machine does not say which it has.
const USUAL_GLIBC_MINOR: u64 = 28;

#[derive(clap::Args)]
pub struct Wheels {
    /// A project as pip takes it, or a pyproject.toml, uv.lock, poetry.lock, pylock.toml or environment.yml
    #[arg(value_name = "REQUIREMENT", required_unless_present = "files")]
    requirements: Vec<String>,
    /// A requirements file, or one of those; repeatable
    #[arg(short = 'r', long = "requirement", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also import this extra of the project's file; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    extra: Vec<ExtraName>,
    /// Also import all its extras
    #[arg(long)]
    all_extras: bool,
    /// Also import this dependency group; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    group: Vec<ExtraName>,
    /// Stop at a project that has no wheel, and run no build backend
    #[arg(long)]
    no_build: bool,
    /// The Python to import for, unless the file is an environment.yml or repack's own lock file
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

pub struct Chosen<'a> {
    pub choice: Choice,
    pub indexes: Indexes,
    pub sources: SourceBuilder<'a>,
    pub conda: Option<CondaEnvironment<'a>>,
}

/// What a choice is made with.
pub struct ImportContext<'a> {
    pub session: &'a Session,
    pub environments: &'a Environments,
    /// Those that `environments` reads, after the output channel.
    pub channels: &'a [String],
    pub context: &'a Context,
}

/// Those for conda packages, by rank. `-c` replaces an environment file's.
pub fn channels(inputs: &Inputs, network: &Network, context: &Context) -> Vec<String> {
    let usual = context.channels(network);
    let Some(conda) = inputs.conda_part() else {
        return usual;
    };
    let listed = match network.channels.is_empty() && !conda.channels.is_empty() {
        true => &conda.channels,
        false => &usual,
    };
    let mut channels = Vec::new();
    for channel in listed.iter().chain(&conda.further_channels) {
        let mut meant = std::slice::from_ref(channel);
        if channel == DEFAULT_CHANNELS {
            output::warning(format!(
                "`{channel}` is taken to mean {}; to use other channels, name them all with -c",
                usual.join(", ")
            ));
            meant = &usual;
        }
        for channel in meant {
            if !channels.contains(channel) {
                channels.push(channel.clone());
            }
        }
    }
    channels
}

fn mask_credentials(indexes: &Indexes) {
    let mut credentials = Secrets::new();
    for url in indexes.urls() {
        credentials.add_url(url);
    }
    output::mask_from_now_on(&credentials);
}

impl Wheels {
    pub fn inputs(&self) -> Result<Inputs> {
        let selection = Selection {
            extras: self.extra.clone(),
            all_extras: self.all_extras,
            groups: self.group.clone(),
        };
        Ok(Inputs::read(&self.requirements, &self.files, selection)?)
    }

    pub fn choose<'a>(
        &self,
        inputs: &Inputs,
        from_channels: BTreeSet<PackageName>,
        import_context: &ImportContext<'a>,
    ) -> Result<Chosen<'a>> {
        let Session { services, task, .. } = import_context.session;
        let this_platform = machine::platform()?;
        let platform = self
            .target_platform
            .or(inputs.pylock().and_then(Lock::platform))
            .unwrap_or(this_platform);
        let solve = |part: &CondaPart| {
            let part = CondaPart {
                channels: import_context.channels.to_vec(),
                ..part.clone()
            };
            CondaEnvironment::solve(
                part,
                self.python,
                platform,
                import_context.environments,
                task,
            )
        };
        let mut conda = inputs.conda_part().map(solve).transpose()?;
        let target = self.target(inputs.pylock(), conda.as_ref(), platform, import_context)?;
        let here = Target {
            platform: Target::new(target.python, this_platform, target.glibc_minor)?.platform,
            ..target
        };
        let prepared = inputs.prepare(target, here, &self.index_options(import_context.context))?;
        task.warn_of(&prepared.notices);

        let pip = Pip {
            services,
            task,
            on_indexes: &mask_credentials,
        };
        let sources = SourceBuilder::new(pip, target, here, self.no_build, from_channels);
        let options = &prepared.indexes;
        let (mut choice, indexes) = match (prepared.wanted, &mut conda) {
            (Wanted::Locked(choice), _) => {
                let indexes = pip.indexes_for(&choice, options)?;
                (*choice, indexes)
            }
            (Wanted::Unresolved(requirements), Some(conda)) => {
                conda.resolve(&requirements, options, &sources)?
            }
            (Wanted::Unresolved(requirements), None) => {
                sources.resolve(&requirements, options, None)?
            }
        };
        choice.asked = inputs.asked.clone();
        choice.title = inputs.title().or(choice.title);
        Ok(Chosen {
            choice,
            indexes,
            sources,
            conda,
        })
    }

    fn target(
        &self,
        lock: Option<&Lock>,
        conda: Option<&CondaEnvironment>,
        platform: Subdir,
        import_context: &ImportContext,
    ) -> Result<Target> {
        let glibc_minor = repack_env::glibc_minor().unwrap_or(USUAL_GLIBC_MINOR);
        if let Some(conda) = conda {
            let (python, python_patch) = conda.python()?;
            return Ok(Target {
                python_patch,
                ..Target::new(python, platform, glibc_minor)?
            });
        }
        let Some(python) = self.python.or(lock.and_then(Lock::python)) else {
            let kind = clap::error::ErrorKind::MissingRequiredArgument;
            bail!(clap::Error::raw(
                kind,
                "--python is needed, as in --python 3.12\n"
            ));
        };
        let target = Target::new(python, platform, glibc_minor)?;
        let newest = repack_import::newest_python_patch(
            target,
            import_context.environments,
            &import_context.session.task,
        )?;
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
            ..IndexOptions::default()
        }
    }
}
