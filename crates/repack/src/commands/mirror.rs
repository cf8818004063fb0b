//! `repack mirror`.

use std::path::PathBuf;

use anyhow::Result;

use super::channel::Destination;
use super::download::fetch_locked;
use crate::context::{Context, Network};
use crate::output;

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
    let packages = fetch_locked(&wanted, &session, context);
    args.destination.publish(packages.into_iter(), context)
}
