//! `repack yank` and `unyank`.

use std::path::Path;

use anyhow::Result;
use repack_channel::names::last_two_parts;

use super::download::channel_of;
use super::location::{Location, open_existing, remote};
use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// File names, with their subdirs where they are ambiguous
    #[arg(required = true, value_name = "[SUBDIR/]FILE")]
    packages: Vec<String>,
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve` [default: the channel in FILE's path, or ./channel]
    #[arg(long, value_name = "CHANNEL")]
    from: Option<Location>,
}

impl Args {
    fn channel_of(&self, package: &Path) -> Location {
        if let Some(channel) = &self.from {
            return channel.clone();
        }
        Location::Store(match channel_of(package) {
            Some(channel) if package.is_file() => channel,
            _ => "channel".into(),
        })
    }
}

pub fn set_yanked(args: Args, yanked: bool, context: &Context) -> Result<()> {
    let verb = if yanked { "yanked" } else { "unyanked" };
    for path in &args.packages {
        let location = args.channel_of(Path::new(path));
        let package = last_two_parts(path);
        let key = match &location {
            Location::Store(place) => {
                open_existing(place)?.set_yanked(package, yanked, &context.user())?
            }
            Location::Url(url) => {
                let remote = remote(url, context)?;
                context
                    .runtime
                    .block_on(remote.set_yanked(package, yanked))?
            }
        };
        output::message(format!("{verb} {key}"));
    }
    Ok(())
}
