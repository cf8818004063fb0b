//! Installing solved packages into a prefix.

use std::path::Path;

use rattler::install::{Installer, LinkOptions};
use rattler_cache::package_cache::PackageCache;
use rattler_conda_types::{RepoDataRecord, Subdir};

use crate::error::{Error, failed};
use crate::solve::Environments;

/// How files get from the package cache into a prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// Hard links: fast, but a write to the prefix would reach the cache.
    Shared,
    /// Clones or copies, for a prefix that a script may write to.
    Private,
    /// Hard links only for the packages just built, whose unpacked files are in no shared cache.
    SharedIfFresh,
}

impl Environments {
    /// Installs `records` into a new prefix, and runs their link scripts if the platform is this machine's.
    ///
    /// Packages under `scratch` were just built. They are unpacked there, so that the shared cache
    /// never holds an untested package or a spare copy of the payload.
    pub async fn install(
        &self,
        prefix: &Path,
        records: &[RepoDataRecord],
        platform: Subdir,
        links: Links,
        scratch: &Path,
    ) -> Result<(), Error> {
        fs_err::create_dir_all(prefix)?;
        let is_fresh = |record: &RepoDataRecord| {
            record
                .url
                .to_file_path()
                .is_ok_and(|path| path.starts_with(scratch))
        };
        let published: Vec<_> = records
            .iter()
            .filter(|record| !is_fresh(record))
            .cloned()
            .collect();
        let has_fresh = published.len() < records.len();
        if !published.is_empty() {
            self.link(prefix, published, platform, links, self.packages.clone())
                .await?;
        }
        if has_fresh {
            let links = if links == Links::SharedIfFresh {
                Links::Shared
            } else {
                links
            };
            self.link(
                prefix,
                records.to_vec(),
                platform,
                links,
                PackageCache::new(scratch.join("unpacked")),
            )
            .await?;
        }
        Ok(())
    }

    async fn link(
        &self,
        prefix: &Path,
        records: Vec<RepoDataRecord>,
        platform: Subdir,
        links: Links,
        cache: PackageCache,
    ) -> Result<(), Error> {
        let options = LinkOptions {
            allow_hard_links: Some(links == Links::Shared),
            ..LinkOptions::default()
        };
        let installer = Installer::new()
            .with_download_client(self.client.clone())
            .with_package_cache(cache)
            .with_target_platform(platform)
            .with_link_options(options)
            .with_execute_link_scripts(Some(platform) == Subdir::current());
        let result = installer
            .install(prefix, records)
            .await
            .map_err(failed("cannot install the environment"))?;
        let scripts = result
            .post_link_script_result
            .transpose()
            .map_err(failed("cannot run link scripts"))?;
        match scripts.as_ref().and_then(|scripts| {
            scripts
                .failed_packages
                .first()
                .map(|name| (name, scripts.messages.get(name)))
        }) {
            Some((name, message)) => Err(Error::Failed {
                action: format!("the post-link script of {} failed", name.as_normalized()),
                cause: message.cloned().unwrap_or("it left no message".into()),
            }),
            None => Ok(()),
        }
    }
}
