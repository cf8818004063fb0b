//! Reading channels and solving.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rattler_cache::package_cache::PackageCache;
use rattler_conda_types::{
    Channel, ChannelConfig, GenericVirtualPackage, MatchSpec, PackageName, PackageRecord,
    ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::fetch::CacheAction;
use rattler_repodata_gateway::{CacheClearMode, Gateway, RepoData, SourceConfig, SubdirSelection};
use rattler_solve::{ChannelPriority, SolverImpl, SolverTask, resolvo};
use repack_gpu::Gpus;
use repack_gpu::cuda::ARCH_PACKAGE;
use reqwest_middleware::ClientWithMiddleware;
use tokio::sync::Mutex;

use crate::error::{Error, failed};
use crate::machine::{
    ideal_machine, virtual_packages, with_gpu_for, with_gpus, with_lenient_glibc,
};
use crate::specs::parse_specs;

/// Where packages come from, and where what is read of them is kept.
#[derive(Debug, Clone)]
pub struct Channels {
    pub client: ClientWithMiddleware,
    pub cache: PathBuf,
    /// Names, URLs or folders, by rank.
    pub names: Vec<String>,
    /// A folder that, once it is a channel, ranks above them.
    pub local: Option<PathBuf>,
    pub offline: bool,
}

impl Channels {
    pub(crate) fn package_cache(&self) -> PackageCache {
        PackageCache::new(self.cache.join("packages"))
    }
}

/// What to solve.
#[derive(Debug, Clone, Copy)]
pub struct Solve<'a> {
    pub specs: &'a [MatchSpec],
    pub platform: Subdir,
    /// Packages that are in no channel yet. They hide all others of their names.
    pub unpublished: &'a [RepoDataRecord],
    /// Whether nothing will be run there, so that this machine's glibc and GPU do not count.
    pub for_any_machine: bool,
}

/// The machine to solve for, if there is no solution for this one.
#[derive(Debug, Clone, Copy)]
pub enum Fallback {
    /// One with whatever glibc it takes.
    AnyGlibc,
    /// One that has whatever the unpublished packages ask for, a GPU's driver included.
    IdealMachine,
}

pub struct Solution {
    pub records: Vec<RepoDataRecord>,
    /// Whether it is for the fallback, so that it may not run here.
    pub is_fallback: bool,
}

/// Which records a query gives.
#[derive(PartialEq)]
enum QueryDepth {
    Named,
    /// Those too of all that they depend on.
    Dependencies,
}

pub struct Solver {
    /// Locked for a whole query, so that one job cannot put back what another has just cleared.
    gateway: Mutex<Gateway>,
    channels: Vec<Channel>,
    local: Option<PathBuf>,
}

fn is_channel(folder: &Path) -> bool {
    folder.join("noarch/repodata.json").is_file()
}

fn parse_channel(name: &str, config: &ChannelConfig) -> Result<Channel, Error> {
    if !name.contains("://") && is_channel(name.as_ref()) {
        Channel::try_from_directory(&std::path::absolute(name)?).map_err(failed(name))
    } else {
        Channel::from_str(name, config).map_err(failed(&format!("`{name}` is not a channel")))
    }
}

impl Solver {
    pub fn new(channels: &Channels) -> Result<Self, Error> {
        let cache_action = if channels.offline {
            CacheAction::ForceCacheOnly
        } else {
            CacheAction::CacheOrFetch
        };
        let default = SourceConfig {
            cache_action,
            ..SourceConfig::default()
        };
        let repodata_cache = channels.cache.join("repodata");
        // rattler keeps each index's URL there as it was given.
        if channels
            .names
            .iter()
            .any(|name| repack_http::redact(name) != *name)
        {
            std::fs::create_dir_all(&repodata_cache)?;
            std::fs::set_permissions(&repodata_cache, PermissionsExt::from_mode(0o700))?;
        }
        let gateway = Gateway::builder()
            .with_client(channels.client.clone())
            .with_cache_dir(repodata_cache)
            .with_package_cache(channels.package_cache())
            .with_channel_config(rattler_repodata_gateway::ChannelConfig {
                default,
                ..Default::default()
            })
            .finish();
        let config = ChannelConfig::default_with_root_dir(std::env::current_dir()?);
        let parsed = channels
            .names
            .iter()
            .map(|name| parse_channel(name, &config));
        Ok(Self {
            gateway: Mutex::new(gateway),
            channels: parsed.collect::<Result<_, _>>()?,
            local: channels
                .local
                .as_ref()
                .map(std::path::absolute)
                .transpose()?,
        })
    }

    /// By rank, without the local channel.
    pub fn channel_urls(&self) -> Vec<String> {
        let urls = self.channels.iter().map(|channel| &channel.base_url);
        urls.map(ToString::to_string).collect()
    }

    /// Whether `record` is from the local channel, which may also be among the others.
    pub fn is_local(&self, record: &RepoDataRecord) -> bool {
        let file = record.url.to_file_path().ok();
        file.zip(self.local.as_ref())
            .is_some_and(|(file, local)| file.starts_with(local))
    }

    /// The packages that meet the request, sorted by name.
    pub async fn solve(&self, request: Solve<'_>) -> Result<Vec<RepoDataRecord>, Error> {
        if request.specs.is_empty() {
            return Ok(Vec::new());
        }
        let offered = virtual_packages(request.platform, request.for_any_machine)?;
        let mut offered = with_gpu_for(offered, request.unpublished)?;
        if request.for_any_machine {
            offered.retain(|package| package.name.as_normalized() != ARCH_PACKAGE);
        }
        // As in conda: an earlier channel is preferred, but does not hide other versions.
        self.solve_offering(request, offered, ChannelPriority::Flexible)
            .await
    }

    /// Like [`Solver::solve`], for a machine that has `gpus` and is like this one otherwise.
    pub async fn solve_for_gpus(
        &self,
        request: Solve<'_>,
        gpus: &Gpus,
    ) -> Result<Vec<RepoDataRecord>, Error> {
        let offered = with_gpus(
            virtual_packages(request.platform, request.for_any_machine)?,
            gpus,
        )?;
        self.solve_offering(request, offered, ChannelPriority::Flexible)
            .await
    }

    /// If neither machine has a solution, the error is the fallback's: what even that cannot meet says more.
    pub async fn solve_with_fallback(
        &self,
        request: Solve<'_>,
        fallback: Fallback,
    ) -> Result<Solution, Error> {
        let here = self.solve(request).await;
        let is_fallback = matches!(here, Err(Error::Unsolvable { .. }));
        let elsewhere = Solve {
            for_any_machine: true,
            ..request
        };
        let records = match fallback {
            _ if !is_fallback => here,
            Fallback::AnyGlibc => self.solve(elsewhere).await,
            Fallback::IdealMachine => {
                self.solve_on_ideal_machine(elsewhere, ChannelPriority::Flexible)
                    .await
            }
        }?;
        Ok(Solution {
            records,
            is_fallback,
        })
    }

    /// An environment for just that package, on a machine that has whatever it asks for, a GPU's driver included.
    pub async fn solve_for_package(
        &self,
        package: &PackageRecord,
        platform: Subdir,
        priority: ChannelPriority,
    ) -> Result<Vec<RepoDataRecord>, Error> {
        let package_record = package.clone();
        let file = format!(
            "{}-{}-{}.conda",
            package.name.as_normalized(),
            package.version,
            package.build
        );
        let record = RepoDataRecord {
            package_record,
            identifier: file
                .parse()
                .map_err(|_| Error::Channels(format!("{file} is no package's name")))?,
            url: "about:blank".parse().map_err(failed(&file))?,
            channel: None,
        };
        let request = Solve {
            specs: &[package.name.clone().into()],
            platform,
            unpublished: &[record],
            for_any_machine: true,
        };
        self.solve_on_ideal_machine(request, priority).await
    }

    /// On one that has whatever the unpublished packages ask for, a GPU's driver included.
    async fn solve_on_ideal_machine(
        &self,
        request: Solve<'_>,
        priority: ChannelPriority,
    ) -> Result<Vec<RepoDataRecord>, Error> {
        let mut unpublished = request.unpublished.to_vec();
        for RepoDataRecord { package_record, .. } in &mut unpublished {
            package_record
                .depends
                .retain(|spec| !spec.starts_with("__"));
            package_record
                .constrains
                .retain(|spec| !spec.starts_with("__"));
        }
        let request = Solve {
            unpublished: &unpublished,
            for_any_machine: true,
            ..request
        };
        self.solve_offering(request, ideal_machine(request.platform)?, priority)
            .await
    }

    async fn solve_offering(
        &self,
        request: Solve<'_>,
        offered: Vec<GenericVirtualPackage>,
        priority: ChannelPriority,
    ) -> Result<Vec<RepoDataRecord>, Error> {
        let older = with_lenient_glibc(&offered).filter(|_| request.for_any_machine);
        match (self.solve_once(request, offered, priority).await, older) {
            (Err(error @ Error::Unsolvable { .. }), Some(older)) => self
                .solve_once(request, older, priority)
                .await
                .or(Err(error)),
            (outcome, _) => outcome,
        }
    }

    async fn solve_once(
        &self,
        request: Solve<'_>,
        virtual_packages: Vec<GenericVirtualPackage>,
        channel_priority: ChannelPriority,
    ) -> Result<Vec<RepoDataRecord>, Error> {
        let Solve {
            specs,
            platform,
            unpublished,
            ..
        } = request;
        let is_hidden = |name: &PackageName| {
            unpublished
                .iter()
                .any(|record| record.package_record.name == *name)
        };
        let mut wanted = parse_specs(
            unpublished
                .iter()
                .flat_map(|record| &record.package_record.depends),
        )?;
        wanted.extend_from_slice(specs);
        wanted.retain(|spec| !spec.name.as_exact().is_some_and(is_hidden));
        if channel_priority == ChannelPriority::Strict {
            // A channel hides the later ones' versions even if none of its own matches.
            let names = wanted
                .iter()
                .filter_map(|spec| spec.name.as_exact().cloned());
            wanted = names.map(MatchSpec::from).collect();
        }
        let found = self
            .query(wanted, platform, QueryDepth::Dependencies)
            .await?;

        let mut available: Vec<Vec<&RepoDataRecord>> = vec![unpublished.iter().collect()];
        for channel in &found {
            available.push(
                channel
                    .iter()
                    .filter(|record| !is_hidden(&record.package_record.name))
                    .collect(),
            );
        }
        let task = SolverTask {
            specs: specs.to_vec(),
            virtual_packages,
            channel_priority,
            ..SolverTask::from_iter(available)
        };
        let start = Instant::now();
        let solution = tokio::task::block_in_place(|| resolvo::Solver.solve(task));
        tracing::debug!(
            "solve of [{}] for {platform}: {} after {} ms",
            Vec::from_iter(specs.iter().map(ToString::to_string)).join(", "),
            solution
                .as_ref()
                .map_or("no solution".into(), |found| format!(
                    "{} packages",
                    found.records.len()
                )),
            start.elapsed().as_millis(),
        );
        let solution = solution.map_err(|error| {
            let explanation = repack_http::describe(&error).trim().to_owned();
            Error::Unsolvable {
                platform,
                explanation,
            }
        })?;
        let mut records = solution.records;
        records.sort_by(|a, b| a.package_record.name.cmp(&b.package_record.name));
        Ok(records)
    }

    /// The name of every package that a solve for `specs` could ask for, whether or not a channel has it.
    pub async fn reachable_names(
        &self,
        specs: Vec<MatchSpec>,
        platform: Subdir,
    ) -> Result<BTreeSet<PackageName>, Error> {
        let found = self
            .query(specs.clone(), platform, QueryDepth::Dependencies)
            .await?;
        let records = found.iter().flat_map(RepoData::iter);
        let depends: BTreeSet<_> = records
            .flat_map(|record| &record.package_record.depends)
            .collect();
        let indirect = depends
            .into_iter()
            .filter_map(|spec| MatchSpec::from_str(spec, ParseStrictness::Lenient).ok());
        Ok(specs
            .into_iter()
            .chain(indirect)
            .filter_map(|spec| spec.name.as_exact().cloned())
            .collect())
    }

    /// Every record that meets one of `specs`.
    pub async fn matching(
        &self,
        specs: Vec<MatchSpec>,
        platform: Subdir,
    ) -> Result<Vec<RepoDataRecord>, Error> {
        let found = self.query(specs, platform, QueryDepth::Named).await?;
        Ok(found.iter().flat_map(RepoData::iter).cloned().collect())
    }

    /// By channel.
    async fn query(
        &self,
        mut wanted: Vec<MatchSpec>,
        platform: Subdir,
        depth: QueryDepth,
    ) -> Result<Vec<RepoData>, Error> {
        wanted.retain(|spec| {
            spec.name
                .as_exact()
                .is_none_or(|name| !name.as_normalized().starts_with("__"))
        });
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let gateway = self.gateway.lock().await;
        let mut channels = self.channels.clone();
        if let Some(folder) = self.local.as_ref().filter(|folder| is_channel(folder)) {
            let local = Channel::try_from_directory(folder)
                .map_err(failed("cannot read the output channel"))?;
            // The gateway remembers what it has read, and builds add to this channel.
            gateway.clear_repodata_cache(
                &local,
                SubdirSelection::All,
                CacheClearMode::InMemoryOnly,
            )?;
            channels.retain(|channel| channel.base_url != local.base_url);
            channels.insert(0, local);
        }
        let query = gateway
            .query(channels, [platform, Subdir::NoArch], wanted)
            .recursive(depth == QueryDepth::Dependencies);
        let found = query
            .execute()
            .await
            .map_err(|error| Error::Channels(repack_http::describe(&error)))?;
        Ok(found.repodata)
    }
}
