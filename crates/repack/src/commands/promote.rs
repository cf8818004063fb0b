//! `repack promote`.

use anyhow::{Context as _, Result, bail};
use repack_channel::{Entry, Offer, Outcome, Package, Patch, Planned, PublishOptions};
use repack_digest::Algorithm;
use repack_error::Hinted;
use repack_policy::Rule;
use repack_select::{Locked, Promotion, Unmet, Wanted};

use super::download::fetch_locked;
use super::location::{Location, open_destination, open_existing, remote};
use super::policy::{PolicyOption, enforce, note_servers_policy};
use super::publish::report;
use crate::context::Context;
use crate::output::{self, size};

#[derive(clap::Args)]
pub struct Args {
    /// Specs or file names; a spec means its newest version, on every platform and in every variant
    #[arg(required = true, value_name = "SPEC")]
    wanted: Vec<Wanted>,
    /// A folder, s3://BUCKET/PREFIX or a URL
    #[arg(long, value_name = "CHANNEL")]
    from: Location,
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    #[arg(long, value_name = "CHANNEL")]
    pub to: Location,
    /// Replace other bytes under the same name, which breaks lock files that name them
    #[arg(long)]
    force: bool,
    /// Show the files and their sizes, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    policy: PolicyOption,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let policy = args.policy.read()?;
    let reader = args.from.reader(context)?;
    let source = reader
        .entries_with_yanked()
        .with_context(|| args.from.to_string())?;
    let destination = args
        .to
        .destination_reader(context)
        .with_context(|| args.to.to_string())?;
    let present = args
        .to
        .entries_if_any(&destination)
        .with_context(|| args.to.to_string())?;
    let promotion =
        Promotion::plan(&args.wanted, &source, &present).with_context(|| args.from.to_string())?;
    promotion
        .check(&present, args.force)
        .with_context(|| args.to.to_string())?;
    for Unmet { package, spec } in &promotion.unmet {
        output::warning(format!(
            "{} needs `{spec}`, which neither channel offers",
            package.key
        ));
    }
    if let Some(policy) = &policy {
        if policy.has(Rule::Advisories) {
            args.from.projects(&reader, &source)?;
        }
        let candidates = policy.candidates(&reader, promotion.packages.iter().copied())?;
        enforce(policy, &candidates, &args.to, args.dry_run, context)?;
    }
    let planned = promotion
        .packages
        .iter()
        .map(|entry| planned(entry))
        .collect::<Result<Vec<_>>>()?;
    let patches = reader.patches(planned.iter().map(|package| &package.key))?;
    let offers = planned
        .iter()
        .zip(&patches)
        .map(|(Planned { key, sha256 }, patch)| Offer { key, sha256, patch });
    let changes = repack_channel::entry_changes(&destination, offers)?;
    if args.dry_run {
        note_servers_policy(&args.to);
        let rows = promotion
            .packages
            .iter()
            .filter_map(|entry| planned_row(entry, &present, changes.get(&entry.key)));
        return Ok(output::table(rows)?);
    }
    let transfer = Transfer {
        args: &args,
        context,
        entries: &promotion.packages,
        planned,
        patches,
    };
    let outcomes = transfer.run()?;
    for (Planned { key, .. }, outcome) in transfer.planned.iter().zip(outcomes) {
        report(key, outcome, changes.get(key));
    }
    Ok(())
}

/// `None` for a package that would stay as the destination has it.
fn planned_row(entry: &Entry, present: &[Entry], changes: Option<&Vec<String>>) -> Option<String> {
    let row = format!("{}\t{}", entry.key, size(entry.record.size.unwrap_or(0)));
    match present.iter().find(|there| there.key == entry.key) {
        None => Some(row),
        Some(there) if there.record.sha256 != entry.record.sha256 => {
            Some(format!("{row}\treplaces other bytes"))
        }
        Some(_) => Some(format!("{row}\tis there, and its {}", changes?.join(", "))),
    }
}

fn planned(entry: &Entry) -> Result<Planned> {
    let key = entry.key.clone();
    let Some(sha256) = entry.sha256() else {
        bail!(Hinted::new(
            format!("the index has no sha256 for {key}"),
            "run `repack index` on its channel"
        ));
    };
    Ok(Planned { key, sha256 })
}

struct Transfer<'a> {
    args: &'a Args,
    context: &'a Context,
    entries: &'a [&'a Entry],
    planned: Vec<Planned>,
    /// The source's corrections of each.
    patches: Vec<Patch>,
}

impl Transfer<'_> {
    fn run(&self) -> Result<Vec<Outcome>> {
        let Args {
            from, to, force, ..
        } = self.args;
        let place = match to {
            Location::Store(place) => place,
            Location::Url(url) => return self.to_server(url),
        };
        let destination = open_destination(place)?;
        let interrupted = destination.clone();
        self.context
            .interruption
            .add_clean_up(move || interrupted.abort_uploads())?;
        let options = PublishOptions {
            who: &self.context.user(),
            force: *force,
            from: Some(&from.name()),
        };
        Ok(match from {
            Location::Store(source) => {
                destination.promote(&open_existing(source)?, &self.planned, options)?
            }
            Location::Url(url) => destination.promote_files(&self.download(url)?, options)?,
        })
    }

    fn to_server(&self, url: &str) -> Result<Vec<Outcome>> {
        let server = remote(url, self.context)?;
        let runtime = &self.context.runtime;
        let force = self.args.force;
        let upload = |package: &Package| {
            let outcome = runtime.block_on(server.publish(package, force));
            outcome.with_context(|| package.key.clone())
        };
        let source = match &self.args.from {
            Location::Store(source) => open_existing(source)?,
            Location::Url(source) => {
                return match runtime.block_on(server.promote_within(
                    source,
                    &self.planned,
                    force,
                ))? {
                    Some(outcomes) => Ok(outcomes),
                    None => self.download(source)?.iter().map(upload).collect(),
                };
            }
        };
        let mut outcomes = Vec::new();
        for (planned, patch) in self.planned.iter().zip(self.patches.clone()) {
            let (mut package, _file) = source.read_package(planned)?;
            package.patch = patch;
            outcomes.push(upload(&package)?);
        }
        Ok(outcomes)
    }

    fn download(&self, url: &str) -> Result<Vec<Package>> {
        let locked = self
            .planned
            .iter()
            .zip(self.entries)
            .map(|(package, entry)| Locked {
                location: format!("{url}/{}", package.key),
                checksums: vec![(Algorithm::Sha256, package.sha256.clone())],
                sidecar: (&entry.record).into(),
                ..Locked::default()
            });
        let session = self.args.from.session(self.context)?;
        let fetched = fetch_locked(&Vec::from_iter(locked), &session, self.context);
        let mut packages = fetched.into_iter().collect::<Result<Vec<_>>>()?;
        for (package, patch) in packages.iter_mut().zip(self.patches.clone()) {
            package.patch = patch;
        }
        Ok(packages)
    }
}
