//! `repack index`, `publish`, `yank` and `unyank`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use repack_channel::names::last_two_parts;
use repack_channel::{Channel, HeaderChanges, Indexed, Outcome, Package};
use repack_error::Hinted;

use super::download::{NamedFile, channel_of};
use super::location::{Location, open_destination, open_existing, remote};
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct IndexArgs {
    /// A folder or s3://BUCKET/PREFIX
    #[arg(default_value = "channel")]
    channel: PathBuf,
    /// Have clients download the packages from URL/SUBDIR/; '' undoes that
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// A channel that clients add above this one, such as ../conda-forge; '' removes it
    #[arg(long, value_name = "PATH")]
    base_channel: Option<String>,
    /// A channel that clients add below this one; '' removes it
    #[arg(long, value_name = "PATH")]
    overrides_channel: Option<String>,
}

#[derive(clap::Args)]
pub struct Destination {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long, value_name = "CHANNEL")]
    to: Location,
    /// Replace other bytes under the same name, which breaks lock files that name them
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct PublishArgs {
    /// .conda and .tar.bz2 files, or their URLs
    #[arg(required = true, value_name = "PACKAGE")]
    packages: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(clap::Args)]
pub struct YankArgs {
    /// File names, with their subdirs where they are ambiguous
    #[arg(required = true, value_name = "[SUBDIR/]FILE")]
    packages: Vec<String>,
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve` [default: the channel in FILE's path, or ./channel]
    #[arg(long, visible_alias = "channel", value_name = "CHANNEL")]
    from: Option<Location>,
}

pub fn warn_of_rejected(indexed: &Indexed) {
    for (key, cause) in &indexed.rejected {
        output::warning(format!("{key} is left out of the index: {cause}"));
    }
}

pub fn report(key: &str, outcome: Outcome) {
    output::message(match outcome {
        Outcome::Added => format!("added {key}"),
        Outcome::Replaced => format!("replaced {key}"),
        Outcome::Unchanged => format!("unchanged {key}: the channel already has it"),
    });
}

pub fn index(args: IndexArgs) -> Result<()> {
    let indexed = Channel::open(&args.channel)?.index_with(&HeaderChanges {
        base_url: args.base_url,
        base: args.base_channel,
        overrides: args.overrides_channel,
    })?;
    output::message(format!(
        "{}: {} listed, {} read, {} written",
        args.channel.display(),
        count(indexed.packages, "package"),
        indexed.read,
        count(indexed.written, "file")
    ));
    if indexed.rejected.is_empty() {
        return Ok(());
    }
    let rejected = count(indexed.rejected.len(), "package");
    let mut message = format!("{rejected} left out of the index");
    for (key, cause) in &indexed.rejected {
        message.push_str(&format!("\n  {key}: {cause}"));
    }
    bail!(Hinted::new(message, "restore or remove them"))
}

pub fn publish(args: PublishArgs, context: &Context) -> Result<()> {
    let paths = args.packages.iter();
    let packages = paths.map(|path| {
        let file = NamedFile::fetch(path, &Network::default(), context)?;
        Ok(Package::verified(&file.path)?)
    });
    args.destination.publish(packages, context)
}

impl Destination {
    /// Publishes the good packages, and names the bad ones.
    pub fn publish(
        &self,
        packages: impl Iterator<Item = Result<Package>>,
        context: &Context,
    ) -> Result<()> {
        let mut good = Vec::new();
        let mut errors = Vec::new();
        for package in packages {
            match package {
                Ok(package) => good.push(package),
                Err(error) => errors.push(error),
            }
        }

        let outcomes = self.send(&good, context)?;
        for (package, outcome) in good.iter().zip(outcomes) {
            let key = &package.key;
            match outcome {
                Ok(outcome) => report(key, outcome),
                Err(error) => errors.push(anyhow::Error::from(error).context(key.clone())),
            }
        }
        for error in &errors {
            output::error(error);
        }
        if !errors.is_empty() {
            bail!("{} not published", count(errors.len(), "package"));
        }
        Ok(())
    }

    /// Gives the outcome of each package, in order.
    fn send(
        &self,
        packages: &[Package],
        context: &Context,
    ) -> Result<Vec<Result<Outcome, repack_channel::Error>>> {
        let place = match &self.to {
            Location::Store(place) => place,
            Location::Url(url) => {
                let remote = remote(url, context)?;
                let upload = |package| {
                    context
                        .runtime
                        .block_on(remote.publish(package, self.force))
                };
                return Ok(packages.iter().map(upload).collect());
            }
        };
        // Publishing nothing would still create the channel.
        if packages.is_empty() {
            return Ok(Vec::new());
        }
        let channel = open_destination(place)?;
        let interrupted = channel.clone();
        context
            .interruption
            .add_clean_up(move || interrupted.abort_uploads())?;
        let (outcomes, indexed) = channel.publish(packages, self.force, &context.user())?;
        context.interruption.stop_if_begun();
        warn_of_rejected(&indexed);
        Ok(outcomes)
    }
}

impl YankArgs {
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

pub fn set_yanked(args: YankArgs, yanked: bool, context: &Context) -> Result<()> {
    let verb = if yanked { "yanked" } else { "restored" };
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
