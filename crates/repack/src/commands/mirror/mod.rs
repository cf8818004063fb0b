//! `repack mirror`.

mod present;
mod report;
mod slim;
mod slim_job;
mod wanted;

use std::num::NonZeroUsize;

use anyhow::Result;
use rattler_conda_types::Subdir;
use repack_package::Compression;

use super::download::fetch_locked;
use super::gpus::GpuOption;
use super::hiding::HiddenBuilds;
use super::packing;
use super::policy::PolicyOption;
use super::publish::Destination;
use super::sign::SignOption;
use crate::context::Context;
use crate::network::Network;
use crate::sandbox::SandboxArgs;
use crate::{machine, output};
use present::DestinationIndex;
use slim::SlimRun;
use wanted::Wanted;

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
    /// Show what would be added, and leave the channel as it is
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub signing: SignOption,
    #[command(flatten)]
    policy: PolicyOption,
    #[command(flatten)]
    slimming: SlimmingArgs,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Slim builds")]
struct SlimmingArgs {
    #[command(flatten)]
    gpu: GpuOption,
    /// Leave this package's GPU code as it is; repeatable
    #[arg(
        long,
        value_name = "PACKAGE",
        value_delimiter = ',',
        requires = "names"
    )]
    whole: Vec<String>,
    /// How hard to compress the slim builds [default: default]
    #[arg(long, value_name = "fast|default|max", requires = "names")]
    compression: Option<Compression>,
    /// Publish the slim builds without loading their libraries
    #[arg(long, requires = "names")]
    no_test: bool,
    /// The threads to use [default: the number of cores]
    #[arg(short = 'j', long, value_name = "N", requires = "names")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let gpus = args.slimming.gpu.gpus(context)?;
    let budget = packing::budget(args.slimming.jobs)?;
    let policy = args.policy.read()?;
    let lock_files = Wanted::read_lock_files(&args.wanted, context)?;
    let mut session = context.session(&args.network.naming(args.destination.to.url()), None)?;
    session.credentials.extend(&lock_files.credentials);
    output::mask_from_now_on(&lock_files.credentials);
    let wanted = lock_files.complete(&args.target_platform, &gpus, &session, context)?;
    let hidden = HiddenBuilds {
        channel: &args.destination.to,
        platform: args
            .target_platform
            .first()
            .copied()
            .map_or_else(machine::platform, Ok)?,
        policy: policy.as_ref(),
        session: &session,
        context,
    };
    let before = if args.dry_run {
        Vec::new()
    } else {
        hidden.listed()?
    };
    if !gpus.is_empty() {
        let run = SlimRun {
            args: &args,
            wanted: &wanted,
            policy: policy.as_ref(),
            gpus: &gpus,
            budget: &budget,
            session: &session,
            context,
        };
        run.mirror()?;
    } else if args.dry_run && policy.is_none() {
        return report::plain_dry_run(
            &wanted,
            &DestinationIndex::read(&args.destination.to, context)?,
        );
    } else {
        // A policy judges a package by its files, so even a dry run fetches them.
        let packages = fetch_locked(&wanted.packages, &session, context);
        args.destination
            .publish(packages.into_iter(), policy.as_ref(), args.dry_run, context)?;
    }
    if !before.is_empty() {
        let after = hidden.listed()?;
        hidden.copy(&repack_select::unmet_by_hiding(&before, &after), &after)?;
    }
    Ok(())
}
