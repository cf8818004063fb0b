//! `repack publish`.

use std::path::PathBuf;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail};
use repack_channel::{Channel, Offer, Outcome, Package, PublishOptions};
use repack_policy::{Candidate, Policy};

use super::download::NamedFile;
use super::location::{Location, open_destination, remote};
use super::policy::{PolicyOption, enforce, note_servers_policy};
use super::sign::SignOption;
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Destination {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long, value_name = "CHANNEL")]
    pub to: Location,
    /// Replace other bytes under the same name, which breaks lock files that name them
    #[arg(long)]
    pub force: bool,
}

#[derive(clap::Args)]
pub struct Args {
    /// .conda and .tar.bz2 files, or their URLs; the signatures in a FILE.sigs go along
    #[arg(required = true, value_name = "PACKAGE")]
    packages: Vec<PathBuf>,
    #[command(flatten)]
    pub destination: Destination,
    #[command(flatten)]
    pub signing: SignOption,
    #[command(flatten)]
    policy: PolicyOption,
    /// Show what would become of each package, and change nothing
    #[arg(long)]
    dry_run: bool,
}

enum Target<'a> {
    Store(Channel),
    Server(&'a str),
}

/// `changes` are those to the entry of a package that was there already.
pub fn report(key: &str, outcome: Outcome, changes: Option<&Vec<String>>) {
    output::message(match outcome {
        Outcome::Unchanged if let Some(changes) = changes => {
            format!("corrected {key}: {}", changes.join(", "))
        }
        Outcome::Added => format!("added {key}"),
        Outcome::Replaced => format!("replaced {key}; the old bytes are in the trash"),
        Outcome::Unchanged => format!("unchanged {key}: the channel already has it"),
    });
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let policy = args.policy.read()?;
    let paths = args.packages.iter();
    let network = Network::default().naming(paths.clone().map(|path| path.display().to_string()));
    let packages = paths.map(|path| {
        let file = NamedFile::fetch(path, &network, context)?;
        let mut package = Package::verified(&file.path)?;
        if let Some(attestations) = file.attestations(&network, context)? {
            package.attach(attestations)?;
        }
        Ok(package)
    });
    args.destination
        .publish(packages, policy.as_ref(), args.dry_run, context)
}

impl Destination {
    /// Publishes the good packages, and names the bad ones. If the policy denies any, it publishes none.
    pub fn publish(
        &self,
        packages: impl Iterator<Item = Result<Package>>,
        policy: Option<&Policy>,
        dry_run: bool,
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

        self.sign(&mut good, context)?;
        if let Some(policy) = policy {
            let candidates = good
                .iter()
                .map(Candidate::of_package)
                .collect::<Result<Vec<_>, _>>()?;
            let allowed = enforce(policy, &candidates, &self.to, dry_run, context);
            allowed.inspect_err(|_| errors.iter().for_each(output::error))?;
        }
        if dry_run {
            note_servers_policy(&self.to);
            errors.extend(self.show_plan(&std::mem::take(&mut good), context)?);
        }
        self.publish_and_name(&Vec::from_iter(&good), errors, context)
    }

    /// Gives an error for each package that the channel would refuse.
    fn show_plan(&self, packages: &[Package], context: &Context) -> Result<Vec<anyhow::Error>> {
        let present = self
            .to
            .entries_if_any(&self.to.destination_reader(context)?)?;
        let present = BTreeMap::from_iter(present.iter().map(|entry| (&entry.key, entry.sha256())));
        let (mut rows, mut errors) = (Vec::new(), Vec::new());
        for package in packages {
            let key = &package.key;
            match present.get(key) {
                None => rows.push(format!("copy\t{key}")),
                Some(sha256) if sha256.as_deref() == Some(package.sha256()) => {
                    rows.push(format!("keep\t{key}"))
                }
                Some(_) if self.force => rows.push(format!("replace\t{key}")),
                Some(_) => errors.push(repack_channel::Error::Taken(key.clone()).into()),
            }
        }
        output::table(rows)?;
        Ok(errors)
    }

    /// With the command's key, if it has one. A signature that the channel has already is not made again.
    pub fn sign<'a>(
        &self,
        packages: impl IntoIterator<Item = &'a mut Package>,
        context: &Context,
    ) -> Result<()> {
        let Some(key) = &context.signing_key else {
            return Ok(());
        };
        let reader = self.to.destination_reader(context)?;
        for package in packages {
            let there = reader.attestations_at(&package.key).unwrap_or_default();
            match there.filter(|there| there.is_signed_with(package.subject(), key)) {
                Some(there) => package.attach(there)?,
                None => package.sign(key)?,
            }
        }
        Ok(())
    }

    pub fn publish_all<'a>(
        &self,
        packages: impl IntoIterator<Item = &'a Package>,
        context: &Context,
    ) -> Result<()> {
        self.publish_and_name(&Vec::from_iter(packages), Vec::new(), context)
    }

    /// `errors` are those of the packages that could not be read.
    fn publish_and_name(
        &self,
        good: &[&Package],
        mut errors: Vec<anyhow::Error>,
        context: &Context,
    ) -> Result<()> {
        // Publishing nothing would still create the channel.
        if !good.is_empty() {
            errors.extend(self.publish_good(good, context)?);
        }
        for error in &errors {
            output::error(error);
        }
        if !errors.is_empty() {
            bail!("{} not published", count(errors.len(), "package"));
        }
        Ok(())
    }

    /// Gives an error for each package that the channel refuses.
    fn publish_good(&self, packages: &[&Package], context: &Context) -> Result<Vec<anyhow::Error>> {
        // Opened once, since a bucket's credentials may cost the user a prompt.
        let target = match &self.to {
            Location::Store(place) => Target::Store(open_destination(place)?),
            Location::Url(url) => Target::Server(url),
        };
        let reader = match &target {
            Target::Store(channel) => channel.reader(),
            Target::Server(url) => context.index_reader(url)?.unfiltered(),
        };
        let offers = packages.iter().map(|package| Offer {
            key: &package.key,
            sha256: package.sha256(),
            patch: &package.patch,
        });
        let changes =
            repack_channel::entry_changes(&reader, offers).with_context(|| self.to.to_string())?;
        let mut errors = Vec::new();
        let mut published = Vec::new();
        let outcomes = self.send(target, packages, context)?;
        for (Package { key, .. }, outcome) in packages.iter().zip(outcomes) {
            match outcome {
                Ok(outcome) => {
                    report(key, outcome, changes.get(key));
                    published.push(key);
                }
                Err(error) => errors.push(anyhow::Error::from(error).context(key.clone())),
            }
        }
        match repack_channel::hidden_among(&reader, published.into_iter()) {
            Ok(warnings) => warnings.iter().for_each(output::warning),
            Err(error) => output::warning(format!(
                "skipped the look for yanks in {}: {error}",
                self.to
            )),
        }
        Ok(errors)
    }

    /// Gives the outcome of each package, in order.
    fn send(
        &self,
        target: Target,
        packages: &[&Package],
        context: &Context,
    ) -> Result<Vec<Result<Outcome, repack_channel::Error>>> {
        let channel = match target {
            Target::Store(channel) => channel,
            Target::Server(url) => {
                let remote = remote(url, context)?;
                let upload = |package| {
                    context
                        .runtime
                        .block_on(remote.publish(package, self.force))
                };
                return Ok(packages.iter().copied().map(upload).collect());
            }
        };
        let interrupted = channel.clone();
        context
            .interruption
            .add_clean_up(move || interrupted.abort_uploads())?;
        let options = PublishOptions {
            who: &context.user(),
            force: self.force,
            from: None,
        };
        let (outcomes, indexed) =
            channel.publish_each(packages.iter().map(|package| (*package, options)))?;
        context.interruption.stop_if_begun();
        indexed.warnings().for_each(output::warning);
        Ok(outcomes)
    }
}
