//! Reading channels and solving.

use std::path::{Path, PathBuf};

use rattler_cache::package_cache::PackageCache;
use rattler_conda_types::package::{PackageFile, PathsJson, RunExportsJson};
use rattler_conda_types::{
    Channel, ChannelConfig, GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord,
    Subdir,
};
use rattler_repodata_gateway::fetch::CacheAction;
use rattler_repodata_gateway::{CacheClearMode, Gateway, SourceConfig, SubdirSelection};
use rattler_solve::{ChannelPriority, SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};
use reqwest_middleware::ClientWithMiddleware;

use crate::error::{Error, failed};

/// Access to channels and to the package cache. Needs a multi-threaded tokio runtime.
pub struct Environments {
    pub(crate) client: ClientWithMiddleware,
    pub(crate) packages: PackageCache,
    pub(crate) cache: PathBuf,
    gateway: Gateway,
    channels: Vec<Channel>,
    local: Option<PathBuf>,
}

/// What to solve.
#[derive(Debug, Clone, Copy)]
pub struct Solve<'a> {
    /// The requirements.
    pub specs: &'a [String],
    /// The platform whose packages are wanted.
    pub platform: Subdir,
    /// Packages that are in no channel yet. They hide all others of their names.
    pub fresh: &'a [RepoDataRecord],
    /// Whether nothing will be run there, so that this machine's glibc need not be new enough.
    pub for_any_machine: bool,
}

impl Environments {
    /// `local` is a folder that, once it is a channel, ranks above `channels`.
    pub fn new(
        client: ClientWithMiddleware,
        cache: &Path,
        channels: &[String],
        local: Option<&Path>,
        offline: bool,
    ) -> Result<Self, Error> {
        let config = ChannelConfig::default_with_root_dir(std::env::current_dir()?);
        let parse = |name: &String| match Path::new(name).join("noarch/repodata.json").is_file() {
            true => Channel::try_from_directory(&std::path::absolute(name)?).map_err(failed(name)),
            false => Channel::from_str(name, &config)
                .map_err(failed(&format!("`{name}` is not a channel"))),
        };
        let packages = PackageCache::new(cache.join("packages"));
        let cache_action = if offline {
            CacheAction::ForceCacheOnly
        } else {
            CacheAction::CacheOrFetch
        };
        let default = SourceConfig {
            cache_action,
            ..SourceConfig::default()
        };
        let gateway = Gateway::builder()
            .with_client(client.clone())
            .with_cache_dir(cache.join("repodata"))
            .with_package_cache(packages.clone())
            .with_channel_config(rattler_repodata_gateway::ChannelConfig {
                default,
                ..Default::default()
            })
            .finish();
        let (channels, local) = (
            channels.iter().map(parse).collect::<Result<_, _>>()?,
            local.map(std::path::absolute).transpose()?,
        );
        Ok(Self {
            client,
            packages,
            cache: cache.to_owned(),
            gateway,
            channels,
            local,
        })
    }

    /// The packages that meet the request, sorted by name.
    pub async fn solve(&self, request: Solve<'_>) -> Result<Vec<RepoDataRecord>, Error> {
        let Solve {
            platform, fresh, ..
        } = request;
        let parse = |spec: &String| {
            MatchSpec::from_str(spec, ParseStrictness::Lenient)
                .map_err(failed(&format!("`{spec}` is not a dependency")))
        };
        let specs = request
            .specs
            .iter()
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?;
        let is_fresh = |name: &str| {
            fresh
                .iter()
                .any(|record| record.package_record.name.as_normalized() == name)
        };
        let mut wanted = fresh
            .iter()
            .flat_map(|record| &record.package_record.depends)
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?;
        wanted.extend(specs.iter().cloned());
        wanted.retain(|spec| {
            spec.name.as_exact().is_none_or(|name| {
                !name.as_normalized().starts_with("__") && !is_fresh(name.as_normalized())
            })
        });
        if specs.is_empty() {
            return Ok(Vec::new());
        }
        let found = if wanted.is_empty() {
            Vec::new()
        } else {
            let query = self
                .gateway
                .query(self.current_channels()?, [platform, Subdir::NoArch], wanted)
                .recursive(true);
            query
                .execute()
                .await
                .map_err(failed("cannot read the channels (name a mirror with -c)"))?
                .repodata
        };
        let published = found.iter().map(|channel| {
            channel
                .iter()
                .filter(|record| !is_fresh(record.package_record.name.as_normalized()))
                .collect()
        });
        let available: Vec<Vec<&RepoDataRecord>> = [fresh.iter().collect()]
            .into_iter()
            .chain(published)
            .collect();
        let task = SolverTask {
            specs,
            virtual_packages: self.virtual_packages(platform, request.for_any_machine)?,
            // As in conda: an earlier channel is preferred, but does not hide other versions.
            channel_priority: ChannelPriority::Flexible,
            ..SolverTask::from_iter(available)
        };
        let solved = tokio::task::block_in_place(|| resolvo::Solver.solve(task));
        let mut records = solved
            .map_err(|error| Error::Unsolvable {
                platform,
                explanation: repack_http::describe(&error).trim().to_owned(),
            })?
            .records;
        records.sort_by(|a, b| a.package_record.name.cmp(&b.package_record.name));
        Ok(records)
    }

    fn current_channels(&self) -> Result<Vec<Channel>, Error> {
        let Some(folder) = self
            .local
            .as_ref()
            .filter(|folder| folder.join("noarch/repodata.json").is_file())
        else {
            return Ok(self.channels.clone());
        };
        let local = Channel::try_from_directory(folder)
            .map_err(failed("cannot read the output channel"))?;
        // The gateway remembers what it has read, and builds add to this channel.
        self.gateway.clear_repodata_cache(
            &local,
            SubdirSelection::All,
            CacheClearMode::InMemoryOnly,
        )?;
        let others: Vec<_> = self
            .channels
            .iter()
            .filter(|channel| channel.base_url != local.base_url)
            .cloned()
            .collect();
        Ok([vec![local], others].concat())
    }

    /// What this machine offers a solve for `platform`, with `CONDA_OVERRIDE_*` applied.
    pub fn virtual_packages(
        &self,
        platform: Subdir,
        for_any_machine: bool,
    ) -> Result<Vec<GenericVirtualPackage>, Error> {
        let detected = VirtualPackages::detect_for_platform(
            platform,
            &VirtualPackageOverrides::from_env(),
            None,
        );
        let mut packages = detected.map_err(failed("cannot tell what this machine offers"))?;
        if let (Some(libc), true) = (&mut packages.libc, for_any_machine) {
            libc.version = "2.99"
                .parse()
                .map_err(failed("cannot set the glibc version"))?;
        }
        Ok(packages.into_generic_virtual_packages().collect())
    }

    /// Fills in the record's run exports, unless its channel gave them.
    pub async fn load_run_exports(&self, record: &mut RepoDataRecord) -> Result<(), Error> {
        if record.package_record.run_exports.is_none() {
            record.package_record.run_exports = Some(
                self.info_file::<RunExportsJson>(record)
                    .await?
                    .unwrap_or_default(),
            );
        }
        Ok(())
    }

    /// The paths of a package's files.
    pub async fn files_of(&self, record: &RepoDataRecord) -> Result<Vec<String>, Error> {
        let paths = self
            .info_file::<PathsJson>(record)
            .await?
            .map(|listing| listing.paths)
            .unwrap_or_default();
        Ok(paths
            .iter()
            .map(|entry| entry.relative_path.to_string_lossy().into_owned())
            .collect())
    }

    /// One file of `info/`. It is read by range requests and kept, which spares downloading the payload.
    async fn info_file<F: PackageFile>(&self, record: &RepoDataRecord) -> Result<Option<F>, Error> {
        let action = format!("cannot read {}", record.url);
        if let Ok(path) = record.url.to_file_path() {
            return match rattler_package_streaming::seek::read_package_file(path) {
                Err(rattler_package_streaming::ExtractError::MissingComponent) => Ok(None),
                other => other.map(Some).map_err(failed(&action)),
            };
        }
        let package = &record.package_record;
        let digest = package
            .sha256
            .map(hex::encode)
            .or(package.md5.map(hex::encode))
            .unwrap_or_default();
        let kept = self
            .cache
            .join("metadata")
            .join(format!("{}-{digest}", package.name.as_normalized()))
            .join(F::package_path());
        if !kept.is_file() {
            let fetch = rattler_package_streaming::reqwest::fetch::fetch_file_from_remote_url(
                self.client.clone(),
                record.url.clone(),
                F::package_path(),
            );
            let bytes = fetch.await.map_err(failed(&action))?.unwrap_or_default();
            let folder = kept.parent().unwrap_or(&self.cache);
            fs_err::create_dir_all(folder)?;
            let partial = tempfile::NamedTempFile::new_in(folder)?;
            fs_err::write(&partial, bytes)?;
            partial.persist(&kept).map_err(|error| error.error)?;
        }
        let text = fs_err::read_to_string(&kept)?;
        Ok((!text.is_empty()).then(|| F::from_str(&text)).transpose()?)
    }
}
