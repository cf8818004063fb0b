//! `repack remove`.

use anyhow::{Context as _, Result};
use repack_channel::names::last_two_parts;
use repack_select::Unmet;

use super::location::{Location, open_existing, remote};
use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// File names, with their subdirs where they are ambiguous
    #[arg(required = true, value_name = "[SUBDIR/]FILE")]
    packages: Vec<String>,
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long, value_name = "CHANNEL")]
    from: Location,
}

/// Gives the packages' keys.
pub fn remove_from(
    channel: &Location,
    packages: &[String],
    planned_on: Option<&str>,
    context: &Context,
) -> Result<Vec<String>> {
    Ok(match channel {
        Location::Store(place) => {
            open_existing(place)?.remove(packages, planned_on, &context.user())?
        }
        Location::Url(url) => {
            // A server that has no trash would delete them for good.
            channel
                .reader(context)?
                .trash()
                .with_context(|| channel.to_string())?;
            let server = remote(url, context)?;
            context
                .runtime
                .block_on(server.remove(packages, planned_on))?
        }
    })
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    // They serve only for a warning, and a damaged index is no reason to keep a package.
    let entries = args.from.reader(context)?.entries().unwrap_or_default();
    let packages = Vec::from_iter(
        args.packages
            .iter()
            .map(|path| last_two_parts(path).to_owned()),
    );
    let keys = remove_from(&args.from, &packages, None, context)?;
    for key in &keys {
        output::message(format!("removed {key}"));
    }
    for Unmet { package, spec } in repack_select::unmet_without(&entries, &keys) {
        output::warning(format!(
            "{} needs `{spec}`, which the channel no longer has",
            package.key
        ));
    }
    output::message(format!(
        "`repack restore FILE… --in {}` brings packages back from the trash",
        args.from
    ));
    Ok(())
}
