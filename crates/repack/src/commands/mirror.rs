//! `repack mirror`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use futures::StreamExt;

use repack_channel::{Locked, Package};
use repack_source::Fetcher;

use super::channel::Destination;
use crate::context::{Context, Network};
use crate::output;

const DOWNLOADS_AT_ONCE: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// A pixi.lock, or what `conda list --explicit --sha256` prints
    #[arg(value_name = "LOCK_FILE")]
    lock_file: PathBuf,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    network: Network,
}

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

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (mut wanted, foreign) = repack_channel::read_lock_file(&args.lock_file)?;
    wanted.sort_by(|a, b| a.location.cmp(&b.location));
    wanted.dedup_by(|a, b| a.location == b.location);
    for location in foreign {
        output::warning(format!(
            "{location} is not a conda package, so a channel cannot hold it"
        ));
    }
    let session = context.session(&args.network, None)?;
    let fetcher = &session.services.downloads.fetcher;
    let fetches = futures::stream::iter(&wanted).map(|locked| fetch(fetcher, locked));
    let phase = session
        .task
        .begin("fetch", &output::count(wanted.len(), "package"));
    let packages: Vec<_> = context
        .runtime
        .block_on(fetches.buffered(DOWNLOADS_AT_ONCE).collect());
    drop(phase);
    args.destination.publish(packages.into_iter(), context)
}
