//! What a command sets up once, and its phases borrow from.

use std::path::PathBuf;

use rattler_conda_types::Subdir;
use repack_env::{Channels, Installer, PackageInfo, Solver, Tools};
use repack_http::{CleartextGuard, IndexAccess};
use repack_process::Runner;
use repack_remote::TokenMiddleware;
use repack_source::Fetcher;

use crate::cache::{Cache, Part};
use crate::downloads::Downloads;
use crate::error::Result;
use crate::scratch::ScratchSpace;

/// Where things come from.
pub struct Access {
    pub cache: Cache,
    /// The channels for dependencies, by rank.
    pub channels: Vec<String>,
    /// A folder that, once it is a channel, ranks above them.
    pub local_channel: Option<PathBuf>,
    /// URL prefixes and their replacements.
    pub mirrors: Vec<(String, String)>,
    /// Applies to sources, and not to channels.
    pub index_access: IndexAccess,
    pub token: TokenMiddleware,
    pub cleartext: CleartextGuard,
    pub offline: bool,
    /// Whether a download needs no checksum.
    pub allow_unverified: bool,
    pub private_file: Option<PathBuf>,
    pub runner: Runner,
}

/// All that it takes to fetch. It reads no channel unless a helper program is missing.
pub struct Services {
    pub cache: Cache,
    pub scratch: ScratchSpace,
    pub downloads: Downloads,
    pub runner: Runner,
    pub tools: Tools,
    /// A signing key, which no copy of a folder may have.
    pub private_file: Option<PathBuf>,
    pub(crate) channels: Channels,
}

impl Services {
    pub fn new(access: Access) -> Result<Self> {
        let client = repack_http::client(access.offline)?
            .with(repack_channel::S3Middleware::default())
            .with(access.token)
            .with(access.cleartext.clone())
            .build();
        let runner = access.runner;
        let channels = Channels {
            client: client.clone(),
            cache: access.cache.root.clone(),
            names: access.channels,
            local: access.local_channel,
            offline: access.offline,
        };
        let tools = Tools::new(channels.clone(), runner.clone());
        let fetcher = Fetcher {
            client,
            cache: access.cache.folder(Part::SOURCES),
            cleartext: access.cleartext,
            mirrors: access.mirrors,
            offline: access.offline,
            allow_unverified: access.allow_unverified,
            recipe_version: String::new(),
        };
        let mut services = Self {
            scratch: ScratchSpace::open(&access.cache)?,
            cache: access.cache,
            private_file: access.private_file,
            downloads: Downloads {
                fetcher,
                tools: tools.clone(),
                runner: runner.clone(),
            },
            runner,
            tools,
            channels,
        };
        services.downloads = services.downloads_with(&access.index_access)?;
        Ok(services)
    }

    /// Those that reach an index as pip's settings say.
    pub fn downloads_with(&self, access: &IndexAccess) -> Result<Downloads> {
        let mut downloads = self.downloads.clone();
        let fetcher = &mut downloads.fetcher;
        if *access != IndexAccess::default() {
            let client = repack_http::index_client(fetcher.offline, access)?;
            fetcher.client = client.with(fetcher.cleartext.clone()).build();
        }
        Ok(downloads)
    }

    /// For the commands that solve.
    pub fn environments(&self) -> Result<Environments> {
        Ok(Environments {
            solver: Solver::new(&self.channels)?,
            installer: Installer::new(&self.channels, self.runner.clone()),
            info: PackageInfo::new(&self.channels),
        })
    }
}

/// All that it takes to make conda environments.
pub struct Environments {
    pub solver: Solver,
    pub(crate) installer: Installer,
    pub info: PackageInfo,
}

pub(crate) fn this_platform() -> Subdir {
    Subdir::current().unwrap_or(Subdir::NoArch)
}

/// The platform whose environments a package of this subdir goes into.
pub(crate) fn platform_for(subdir: Option<&str>) -> Subdir {
    let named = subdir.and_then(|subdir| subdir.parse().ok());
    named
        .filter(|subdir| *subdir != Subdir::NoArch)
        .unwrap_or(this_platform())
}
