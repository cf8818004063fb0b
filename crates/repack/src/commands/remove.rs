//! `repack remove` and `prune`.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use repack_channel::names::last_two_parts;
use repack_channel::{Entry, Locked, Unmet};

use super::location::{Location, open_existing, remote};
use crate::context::Context;
use crate::output::{self, count, size};

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// File names, with their subdirs where they are ambiguous
    #[arg(required = true, value_name = "[SUBDIR/]FILE")]
    packages: Vec<String>,
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long, value_name = "CHANNEL")]
    from: Location,
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    channel: Location,
    /// How many versions of each name stay, for each platform and variant
    #[arg(long, value_name = "N")]
    keep: NonZeroUsize,
    /// Also keep what these pixi.lock files or explicit conda lists name
    #[arg(long, num_args = 1.., value_name = "LOCK_FILE")]
    protect: Vec<PathBuf>,
    /// Show the files and their sizes, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Gives the packages' keys.
fn remove_from(channel: &Location, packages: &[String], context: &Context) -> Result<Vec<String>> {
    Ok(match channel {
        Location::Store(place) => open_existing(place)?.remove(packages, &context.user())?,
        Location::Url(url) => context
            .runtime
            .block_on(remote(url, context)?.remove(packages))?,
    })
}

pub fn remove(args: RemoveArgs, context: &Context) -> Result<()> {
    // They serve only for a warning, and a damaged index is no reason to keep a package.
    let entries = args.from.reader(context)?.entries().unwrap_or_default();
    let packages = Vec::from_iter(
        args.packages
            .iter()
            .map(|path| last_two_parts(path).to_owned()),
    );
    let keys = remove_from(&args.from, &packages, context)?;
    for key in &keys {
        output::message(format!("removed {key}"));
    }
    for Unmet { package, spec } in repack_channel::unmet_without(&entries, &keys) {
        output::warning(format!(
            "{} needs `{spec}`, which the channel no longer has",
            package.key
        ));
    }
    Ok(())
}

pub fn prune(args: PruneArgs, context: &Context) -> Result<()> {
    let mut locks = Vec::new();
    for path in &args.protect {
        let (locked, _) = repack_channel::read_lock_file(path)?;
        locks.push((
            path,
            BTreeSet::from_iter(locked.iter().map(Locked::file_name)),
        ));
    }
    // The index may lack packages that were copied in by hand, and those that a killed prune left.
    if let Location::Store(place) = &args.channel
        && !args.dry_run
    {
        let channel = open_existing(place)?;
        if channel.reader().is_channel()? {
            channel.index()?.warnings().for_each(output::warning);
        }
    }
    let entries = args.channel.reader(context)?.entries_with_yanked();
    let entries = entries.with_context(|| args.channel.to_string())?;
    let mut protected = BTreeSet::new();
    for (path, files) in locks {
        if !entries.iter().any(|entry| files.contains(entry.file())) {
            output::warning(format!(
                "{} names no package of {}",
                path.display(),
                args.channel
            ));
        }
        protected.extend(files);
    }

    let pruned = repack_channel::prunable(&entries, args.keep, &protected);
    if !args.dry_run && !pruned.is_empty() {
        let keys = Vec::from_iter(pruned.iter().map(|entry| entry.key.clone()));
        remove_from(&args.channel, &keys, context)?;
    }
    let bytes_of = |entry: &&Entry| entry.record.size.unwrap_or(0);
    output::table(
        pruned
            .iter()
            .map(|entry| format!("{}\t{}", entry.key, size(bytes_of(entry)))),
    )?;
    let bytes = pruned.iter().map(bytes_of).sum();
    output::message(format!(
        "{} {} of {}: {} ({bytes} bytes)",
        if args.dry_run {
            "would remove"
        } else {
            "removed"
        },
        pruned.len(),
        count(entries.len(), "package"),
        size(bytes),
    ));
    Ok(())
}
