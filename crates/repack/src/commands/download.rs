//! Packages that must be fetched before a command can work on them.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use futures::StreamExt;
use repack_build::parallel;
use repack_channel::names::{is_subdir, last_two_parts};
use repack_channel::{IndexReader, Package};
use repack_digest::Algorithm;
use repack_select::{Locked, Sidecar};
use repack_signing::Attestations;
use repack_source::Fetcher;

use super::sidecars::fetch_attestations;
use crate::context::{Context, Session};
use crate::network::Network;
use crate::{machine, output};

const DOWNLOADS_AT_ONCE: usize = 6;
/// Each holds a window of up to 128 MiB.
const READS_AT_ONCE: usize = 2;

async fn fetch(fetcher: &Fetcher, locked: &Locked) -> Result<PathBuf> {
    let expected: Vec<_> = locked
        .checksums
        .iter()
        .map(|(algorithm, digest)| (*algorithm, digest.as_str()))
        .collect();
    let urls = std::slice::from_ref(&locked.location);
    Ok(fetcher.file(urls, &expected, &|_, _| {}).await?.path)
}

/// Gives its file, with its checksums verified.
pub fn fetch_file(locked: &Locked, session: &Session, context: &Context) -> Result<PathBuf> {
    context
        .runtime
        .block_on(fetch(&session.services.downloads.fetcher, locked))
}

async fn fetch_with_attestations(
    fetcher: &Fetcher,
    locked: &Locked,
) -> Result<(PathBuf, Option<Attestations>)> {
    let file = fetch(fetcher, locked).await?;
    let attestations =
        fetch_attestations(fetcher, &locked.location, &file, &locked.sidecar).await?;
    Ok((file, attestations))
}

/// Gives each package, in order, with its checksums verified and its attestations.
pub fn fetch_locked(
    wanted: &[Locked],
    session: &Session,
    context: &Context,
) -> Vec<Result<Package>> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let fetcher = &session.services.downloads.fetcher;
    let fetches =
        futures::stream::iter(wanted).map(|locked| fetch_with_attestations(fetcher, locked));
    let _phase = session
        .task
        .begin("fetch", &output::count(wanted.len(), "package"));
    let files: Vec<_> = context
        .runtime
        .block_on(fetches.buffered(DOWNLOADS_AT_ONCE).collect());
    let read = |fetched: Result<(PathBuf, Option<Attestations>)>, locked: &Locked| {
        let (file, attestations) = fetched?;
        let mut package = Package::intact(&file).context("it is not a package")?;
        if let Some(attestations) = attestations {
            package.attach(attestations)?;
        }
        package.list_with(locked.fields.clone());
        Ok(package)
    };
    let width = machine::cores().get().min(READS_AT_ONCE);
    let Ok(packages) = parallel::map(files.into_iter().zip(wanted), width, |(file, locked)| {
        Ok::<_, Infallible>(read(file, locked))
    });
    packages
}

/// A file that the command line names by its path or its URL.
pub struct NamedFile {
    pub path: PathBuf,
    url: Option<String>,
}

impl NamedFile {
    /// A URL may end in `#SHA256`, as in conda's explicit lists.
    pub fn fetch(argument: &Path, network: &Network, context: &Context) -> Result<Self> {
        let Some(text) = argument.to_str().filter(|text| text.contains("://")) else {
            let path = argument.to_owned();
            return Ok(Self { path, url: None });
        };
        let (url, digest) = text.split_once('#').unwrap_or((text, ""));
        let digest = digest
            .trim_start_matches("sha256:")
            .trim_start_matches("sha256=")
            .to_ascii_lowercase();
        let algorithm = if digest.len() == Algorithm::Md5.digits() {
            Algorithm::Md5
        } else {
            Algorithm::Sha256
        };
        let expected = Vec::from_iter((!digest.is_empty()).then_some((algorithm, digest.as_str())));
        let urls = [url.to_owned()];
        let session = context.session(&network.naming(urls.clone()), None)?;
        let fetcher = Fetcher {
            allow_unverified: true,
            ..session.services.downloads.fetcher.clone()
        };
        let phase = session.task.begin("fetch", &repack_http::public_url(url));
        let fetched =
            context
                .runtime
                .block_on(fetcher.file(&urls, &expected, &phase.progress()))?;
        let [url] = urls;
        Ok(Self {
            path: fetched.path,
            url: Some(url),
        })
    }

    /// Those in the `.sigs` file beside it.
    pub fn attestations(
        &self,
        network: &Network,
        context: &Context,
    ) -> Result<Option<Attestations>> {
        let Some(url) = &self.url else {
            return Ok(repack_channel::attestations_beside(&self.path)?);
        };
        let session = context.session(&network.naming([url.clone()]), None)?;
        let fetcher = &session.services.downloads.fetcher;
        context.runtime.block_on(fetch_attestations(
            fetcher,
            url,
            &self.path,
            &Sidecar::Unknown,
        ))
    }

    /// The channel that the package lies in, if any, supplies dependencies first.
    pub fn session(&self, network: &Network, context: &Context) -> Result<Session> {
        let Some(url) = self.url.as_ref().filter(|url| !url.starts_with("file:")) else {
            return context.session(network, channel_of(&self.path).as_deref());
        };
        let network = network.naming([url.clone()]);
        let session = context.session(&network, None)?;
        let key = last_two_parts(url);
        let channel = url[..url.len() - key.len()].trim_end_matches('/');
        let reader = IndexReader::at(channel, session.services.downloads.fetcher.client.clone());
        // A download site that is no channel may answer anything.
        if key.split('/').next().is_some_and(is_subdir) && reader.is_channel().unwrap_or(false) {
            return context.session(&network.after(channel.to_owned()), None);
        }
        Ok(session)
    }
}

/// Going by the name in a path or a URL.
pub fn is_package(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let end = text.find(['?', '#']).filter(|_| text.contains("://"));
    let name = &text[..end.unwrap_or(text.len())];
    name.ends_with(".conda") || name.ends_with(".tar.bz2")
}

/// The folder that is the package's channel, if it lies in one.
pub fn channel_of(package: &Path) -> Option<PathBuf> {
    std::path::absolute(package)
        .ok()?
        .ancestors()
        .nth(2)
        .map(Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_a_package_whatever_follows_its_path() {
        for (argument, expected) in [
            ("https://host/noarch/a-1-0.conda#sha256:00", true),
            ("https://host/noarch/a-1-0.tar.bz2?sig=1", true),
            ("https://host/channel?file=a.conda", false),
            ("c#/a-1-0.conda", true),
            ("channel", false),
        ] {
            assert_eq!(is_package(argument.as_ref()), expected, "{argument}");
        }
    }
}
