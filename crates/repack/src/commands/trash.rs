//! `repack trash` and `restore`.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use repack_channel::names::last_two_parts;
use repack_channel::{Outcome, Restored, Trashed};
use repack_error::Hinted;
use repack_select::Unmet;

use super::location::{Location, open_existing, remote};
use crate::context::Context;
use crate::output::{self, count, size};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    channel: Location,
    /// Delete the packages for good
    #[arg(long)]
    empty: bool,
    /// Only those that have been in the trash for longer than this, such as 30d or 12h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    older_than: Option<SignedDuration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// File names; a sha256, or its start, chooses among those of one name [default: the last that was removed]
    #[arg(required = true, value_name = "[SUBDIR/]FILE[#SHA256]")]
    packages: Vec<String>,
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long = "in", value_name = "CHANNEL")]
    channel: Location,
    /// Replace other bytes under the same name, which then go to the trash
    #[arg(long)]
    force: bool,
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let span = text.parse::<Span>().ok().filter(|span| !span.is_negative());
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .ok_or("expected a time such as 30d or 12h")
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let channel = &args.channel;
    let before = args
        .older_than
        .map(|age| Timestamp::now().saturating_sub(age))
        .transpose()?;
    let reader = channel.reader(context)?;
    let mut trash = reader.trash().with_context(|| channel.to_string())?;
    if trash.is_empty() && channel.url().is_none() && !reader.is_channel()? {
        bail!(Hinted::new(
            format!("{channel} is no channel"),
            "check the path"
        ));
    }
    trash.retain(|trashed| before.is_none_or(|before| trashed.time < before));
    if args.empty && !trash.is_empty() {
        trash = match channel {
            Location::Store(place) => open_existing(place)?.empty_trash(before, &context.user())?,
            Location::Url(url) => context
                .runtime
                .block_on(remote(url, context)?.empty_trash(before))?,
        };
    }
    match args.json {
        true => output::json(&trash)?,
        false => output::table(trash.iter().map(row))?,
    }
    output::message(format!(
        "{} {}: {}",
        if args.empty {
            "deleted for good"
        } else {
            "the trash holds"
        },
        count(trash.len(), "package"),
        size(trash.iter().map(|trashed| trashed.size).sum())
    ));
    Ok(())
}

fn row(trashed: &Trashed) -> String {
    let Trashed {
        time,
        who,
        package,
        sha256,
        ..
    } = trashed;
    format!(
        "{time:.0}\t{who}\t{package}#{sha256:.12}\t{}",
        size(trashed.size)
    )
}

pub fn restore(args: RestoreArgs, context: &Context) -> Result<()> {
    let packages = Vec::from_iter(
        args.packages
            .iter()
            .map(|path| last_two_parts(path).to_owned()),
    );
    let restored = match &args.channel {
        Location::Store(place) => {
            open_existing(place)?.restore(&packages, args.force, &context.user())?
        }
        Location::Url(url) => context
            .runtime
            .block_on(remote(url, context)?.restore(&packages, args.force))?,
    };
    let reader = args.channel.reader(context)?;
    let entries = reader.entries_with_yanked()?;
    let withdrawn = entries.iter().filter(|entry| !entry.is_live());
    let withdrawn = BTreeSet::from_iter(withdrawn.map(|entry| &entry.key));
    for Restored { package, outcome } in &restored {
        let state = if withdrawn.contains(package) {
            ", which is yanked"
        } else {
            ""
        };
        output::message(match outcome {
            Outcome::Added => format!("restored {package}{state}"),
            Outcome::Replaced => {
                format!("restored {package}{state}; the bytes that it replaces are in the trash")
            }
            Outcome::Unchanged => format!("unchanged {package}{state}: the channel already has it"),
        });
    }
    let keys = Vec::from_iter(restored.into_iter().map(|restored| restored.package));
    // Another package's damaged note is no reason to fail now.
    let trash = reader.trash().unwrap_or_default();
    for Unmet { package, spec } in repack_select::unmet_by_trash(&entries, &keys, &trash) {
        output::warning(format!(
            "{} needs `{spec}`, which the channel lacks; the trash has packages of that name",
            package.key
        ));
    }
    Ok(())
}
