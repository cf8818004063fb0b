//! `repack prune`.

mod outside;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use repack_channel::{Entry, IndexReader};
use repack_error::Hinted;
use repack_select::{Locked, Retention};

use super::location::{Location, open_existing};
use super::remove::remove_from;
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, count, size};

/// How often a plan is made, for a channel that others change meanwhile.
const ATTEMPTS: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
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
    #[command(flatten)]
    network: Network,
}

/// The file names in one lock file.
struct Protected<'a> {
    lock_file: &'a PathBuf,
    files: BTreeSet<String>,
}

impl<'a> Protected<'a> {
    fn read(lock_file: &'a PathBuf, context: &Context) -> Result<Self> {
        let (locked, _) = repack_select::read_lock_file(lock_file, &context.environ)?;
        if locked.is_empty() {
            bail!(Hinted::new(
                format!(
                    "{} names no conda package, so it would protect nothing",
                    lock_file.display()
                ),
                "export it again, or leave it out; nothing was removed"
            ));
        }
        let files = locked.iter().map(Locked::file_name).collect();
        Ok(Self { lock_file, files })
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let protected = args
        .protect
        .iter()
        .map(|lock_file| Protected::read(lock_file, context))
        .collect::<Result<Vec<_>>>()?;
    // The index may lack packages that were copied in by hand, and list those that a killed prune left.
    if let Location::Store(place) = &args.channel
        && !args.dry_run
    {
        let channel = open_existing(place)?;
        if channel.reader().is_channel()? {
            channel.index()?.warnings().for_each(output::warning);
        }
    }
    let reader = args.channel.reader(context)?.unfiltered();
    for _ in 1..ATTEMPTS {
        match attempt(&args, &protected, &reader, context) {
            Err(error) if matches!(error.downcast_ref(), Some(repack_channel::Error::Stale)) => {
                output::message("the channel has changed meanwhile, so the plan is made again");
            }
            outcome => return outcome,
        }
    }
    attempt(&args, &protected, &reader, context)
}

fn attempt(
    args: &Args,
    protected: &[Protected],
    reader: &IndexReader,
    context: &Context,
) -> Result<()> {
    let channel = &args.channel;
    let entries = channel.all_entries(reader)?;
    let mut protected_files = BTreeSet::new();
    for Protected { lock_file, files } in protected {
        if !entries.iter().any(|entry| files.contains(entry.file())) {
            output::warning(format!(
                "{} names no package of {channel}",
                lock_file.display()
            ));
        }
        protected_files.extend(files.iter().cloned());
    }
    let retention = Retention {
        keep: args.keep,
        protected: &protected_files,
    };
    let outside = match retention.roots(&entries).len() < entries.len() {
        true => outside::read(channel, reader, &entries, &args.network, context)?,
        false => None,
    };
    let pruned = retention.prunable(&entries, outside.as_ref());

    let size_of = |entry: &&Entry| entry.record.size.unwrap_or(0);
    let bytes: u64 = pruned.iter().map(size_of).sum();
    let trash = reader.trash().with_context(|| channel.to_string())?;
    let trashed_before: u64 = trash.iter().map(|trashed| trashed.size).sum();
    if !args.dry_run && !pruned.is_empty() {
        let keys = Vec::from_iter(pruned.iter().map(|entry| entry.key.clone()));
        remove_from(
            channel,
            &keys,
            Some(&repack_channel::fingerprint(&entries)),
            context,
        )?;
    }
    output::table(
        pruned
            .iter()
            .map(|entry| format!("{}\t{}", entry.key, size(size_of(entry)))),
    )?;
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
    if bytes + trashed_before > 0 {
        output::message(format!(
            "what is removed goes to the trash; `repack trash {channel} --empty` would then free {}",
            size(bytes + trashed_before)
        ));
    }
    Ok(())
}
