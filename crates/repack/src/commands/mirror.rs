//! `repack mirror`.

use std::path::Path;

use anyhow::{Context as _, Result};
use rattler_conda_types::Subdir;
use repack_select::{Locked, Uncorrected, environment_for};

use super::download::fetch_locked;
use super::publish::Destination;
use crate::context::{Context, Session};
use crate::network::Network;
use crate::{machine, output};

#[derive(clap::Args)]
pub struct Args {
    /// A pixi.lock, what `conda list --explicit --sha256` prints, or specs, which are solved as one environment
    #[arg(required = true, value_name = "LOCK_FILE|SPEC")]
    wanted: Vec<String>,
    /// The platform to solve the specs for; repeatable [default: this machine's]
    #[arg(long, value_name = "SUBDIR")]
    target_platform: Vec<Subdir>,
    #[command(flatten)]
    pub destination: Destination,
    #[command(flatten)]
    network: Network,
}

/// A mistyped path must be reported as one, and not as a package that no channel has.
fn is_lock_file(argument: &str) -> bool {
    let is_like_path =
        argument.ends_with(".lock") || argument.ends_with(".txt") || argument.contains('/');
    Path::new(argument).is_file() || (is_like_path && !argument.contains("::"))
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (lock_files, specs): (Vec<_>, Vec<_>) =
        args.wanted.into_iter().partition(|text| is_lock_file(text));
    let mut wanted = Vec::new();
    for path in lock_files {
        let (locked, foreign) = repack_select::read_lock_file(path.as_ref())?;
        wanted.extend(locked);
        for location in foreign {
            output::warning(format!(
                "{location} is not a conda package, so a channel cannot hold it"
            ));
        }
    }
    let session = context.session(&args.network, None)?;
    look_up_corrections(&mut wanted, &session, context)?;
    if specs.is_empty() && !args.target_platform.is_empty() {
        output::warning("--target-platform applies only to specs; a lock file is copied whole");
    }
    if !specs.is_empty() {
        let mut platforms = args.target_platform;
        if platforms.is_empty() {
            platforms.push(machine::platform()?);
        }
        let solver = session.services.environments()?.solver;
        for platform in platforms {
            let _phase = session.task.begin("solve", platform.as_str());
            wanted.extend(
                context
                    .runtime
                    .block_on(environment_for(&specs, platform, &solver))?,
            );
        }
    }
    wanted.sort_by(|a, b| a.location.cmp(&b.location));
    wanted.dedup_by(|a, b| a.location == b.location);
    let packages = fetch_locked(&wanted, &session, context);
    args.destination.publish(packages.into_iter(), context)
}

fn look_up_corrections(wanted: &mut [Locked], session: &Session, context: &Context) -> Result<()> {
    let services = &session.services;
    for packages in Uncorrected::among(wanted) {
        let place = packages.place();
        let _phase = session.task.begin("compare", &place);
        let correcting = packages.correct(&services.downloads.fetcher, &services.cache.root);
        let warnings = context
            .runtime
            .block_on(correcting)
            .with_context(|| format!("cannot look up the corrections in {place}"))?;
        warnings.iter().for_each(output::warning);
    }
    Ok(())
}
