//! `repack index`, `publish`, `yank` and `unyank`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use repack_channel::{Channel, Outcome, Package, Remote};
use repack_error::Hinted;

use crate::context::Context;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct IndexArgs {
    /// A folder or s3://BUCKET/PREFIX
    #[arg(default_value = "channel")]
    channel: PathBuf,
}

#[derive(clap::Args)]
pub struct Destination {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long, value_name = "CHANNEL")]
    to: PathBuf,
    /// Replace other bytes under the same name, which breaks lock files that name them
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct PublishArgs {
    /// .conda and .tar.bz2 files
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
    from: Option<PathBuf>,
}

pub fn open_existing(location: &Path) -> Result<Channel> {
    if !location.to_string_lossy().contains("://") && !location.is_dir() {
        bail!(Hinted::new(
            format!("{} is not a folder", location.display()),
            "check the path; `repack build` and `repack publish` create a channel"
        ));
    }
    Ok(Channel::open(location)?)
}

fn remote(location: &Path, context: &Context) -> Result<Option<Remote>> {
    let url = location.to_string_lossy().into_owned();
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Ok(None);
    }
    Ok(Some(Remote {
        client: repack_http::upload_client()?.build(),
        url,
        token: context
            .variable("REPACK_TOKEN")
            .map(|token| token.trim().to_owned()),
    }))
}

pub fn index(args: IndexArgs) -> Result<()> {
    let indexed = Channel::open(&args.channel)?.index()?;
    output::message(format!(
        "{}: {} listed, {} read, {} written",
        args.channel.display(),
        count(indexed.packages, "package"),
        indexed.read,
        count(indexed.written, "file")
    ));
    if !indexed.rejected.is_empty() {
        let lines = output::joined(
            indexed
                .rejected
                .iter()
                .map(|(key, cause)| format!("\n  {key}: {cause}")),
            "",
        );
        bail!(Hinted::new(
            format!(
                "{} left out of the index{lines}",
                count(indexed.rejected.len(), "package")
            ),
            "restore or remove them"
        ));
    }
    Ok(())
}

pub fn publish(args: PublishArgs, context: &Context) -> Result<()> {
    args.destination.publish(
        args.packages
            .iter()
            .map(|path| Ok(Package::verified(path)?)),
        context,
    )
}

impl Destination {
    /// Publishes the good packages, and names the bad ones.
    pub fn publish(
        &self,
        packages: impl Iterator<Item = Result<Package>>,
        context: &Context,
    ) -> Result<()> {
        let (mut good, mut errors) = (Vec::new(), Vec::new());
        packages.for_each(|package| {
            package.map_or_else(|error| errors.push(error), |package| good.push(package))
        });
        context.progress.finish();
        let outcomes = match remote(&self.to, context)? {
            Some(remote) => good
                .iter()
                .map(|package| {
                    context
                        .runtime
                        .block_on(remote.publish(package, self.force))
                })
                .collect(),
            None if good.is_empty() => Vec::new(),
            None => {
                let (outcomes, indexed) = Channel::open(&self.to)?.publish(&good, self.force)?;
                indexed.rejected.iter().for_each(|(key, cause)| {
                    output::warning(format!("{key} is left out of the index: {cause}"))
                });
                outcomes
            }
        };
        for (package, outcome) in good.iter().zip(outcomes) {
            match outcome {
                Ok(Outcome::Added) => output::message(format!("added {}", package.key)),
                Ok(Outcome::Replaced) => output::message(format!("replaced {}", package.key)),
                Ok(Outcome::Unchanged) => output::message(format!(
                    "unchanged {}: the channel already has it",
                    package.key
                )),
                Err(error) => errors.push(anyhow::Error::from(error).context(package.key.clone())),
            }
        }
        errors.iter().for_each(output::error);
        if !errors.is_empty() {
            bail!("{} not published", count(errors.len(), "package"));
        }
        Ok(())
    }
}

pub fn set_yanked(args: YankArgs, yanked: bool, context: &Context) -> Result<()> {
    for package in &args.packages {
        let in_path =
            || super::test::channel_of(package.as_ref()).filter(|_| Path::new(package).is_file());
        let location = args
            .from
            .clone()
            .or_else(in_path)
            .unwrap_or("channel".into());
        let package = package
            .rmatch_indices('/')
            .nth(1)
            .map_or(package.as_str(), |(slash, _)| &package[slash + 1..]);
        let key = match remote(&location, context)? {
            Some(remote) => context
                .runtime
                .block_on(remote.set_yanked(package, yanked))?,
            None => open_existing(&location)?.set_yanked(package, yanked)?,
        };
        output::message(format!(
            "{} {key}",
            if yanked { "yanked" } else { "restored" }
        ));
    }
    Ok(())
}
