//! Packages that must be fetched before a command can work on them.

use anyhow::{Context as _, Result};
use futures::StreamExt;
use repack_channel::{Locked, Package};
use repack_source::Fetcher;

use crate::context::{Context, Session};
use crate::output;

const DOWNLOADS_AT_ONCE: usize = 6;

async fn fetch(fetcher: &Fetcher, locked: &Locked) -> Result<Package> {
    let expected: Vec<_> = locked
        .checksums
        .iter()
        .map(|(algorithm, digest)| (*algorithm, digest.as_str()))
        .collect();
    let fetched = fetcher
        .file(
            std::slice::from_ref(&locked.location),
            &expected,
            &|_, _| {},
        )
        .await?;
    let mut package = Package::intact(&fetched.path).context("it is not a package")?;
    package.list_with(locked.fields.clone());
    Ok(package)
}

/// Gives each package, in order, with its checksums verified.
pub fn fetch_locked(
    wanted: &[Locked],
    session: &Session,
    context: &Context,
) -> Vec<Result<Package>> {
    let fetcher = &session.services.downloads.fetcher;
    let fetches = futures::stream::iter(wanted).map(|locked| fetch(fetcher, locked));
    let _phase = session
        .task
        .begin("fetch", &output::count(wanted.len(), "package"));
    context
        .runtime
        .block_on(fetches.buffered(DOWNLOADS_AT_ONCE).collect())
}
