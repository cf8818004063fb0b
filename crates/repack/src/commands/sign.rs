//! `repack sign`, and the option of the commands that sign as they go.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use rayon::prelude::*;
use repack_channel::names::{file_name, is_named, last_two_parts};
use repack_channel::{Attested, Entry};
use repack_error::Hinted;

use super::location::{Location, open_existing, remote};
use crate::context::Context;
use crate::output::{self, count};

#[derive(clap::Args)]
pub struct SignOption {
    // A pasted key starts with hyphens, and clap would repeat it as an unknown option.
    /// Sign the packages with this private P-256 or Ed25519 key
    #[arg(
        long,
        visible_alias = "key",
        alias = "sign",
        value_name = "PEM",
        allow_hyphen_values = true
    )]
    pub sign_key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Args {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`, whose token is read from REPACK_TOKEN
    channel: Location,
    /// File names in the channel [default: every package]
    #[arg(value_name = "[SUBDIR/]FILE")]
    packages: Vec<String>,
    /// A private P-256 or Ed25519 key
    #[arg(long, value_name = "PEM", allow_hyphen_values = true)]
    pub key: PathBuf,
    /// Also sign a package that has changed since it was signed
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let channel = &args.channel;
    let key = context.signing_key.as_deref().expect("--key is required");
    // The index may lack packages that were copied in by hand.
    if let Location::Store(place) = channel {
        let store = open_existing(place)?;
        if store.reader().is_channel()? {
            store.index()?.warnings().for_each(output::warning);
        }
    }
    let reader = channel.reader(context)?.unfiltered();
    let entries = channel.all_entries(&reader)?;
    let chosen = choose(&args.packages, &entries)?;
    if chosen.is_empty() {
        bail!(Hinted::new(
            format!("{channel} has no packages"),
            "check the channel's path or URL"
        ));
    }
    let signed = chosen.par_iter().map(|entry| {
        let sha256 = entry
            .sha256()
            .with_context(|| format!("the index has no sha256 for {}", entry.key))?;
        Ok(Attested::signed(
            &reader, &entry.key, &sha256, key, args.force,
        )?)
    });
    let signed = signed
        .filter_map(Result::transpose)
        .collect::<Result<Vec<_>>>()?;
    match channel {
        Location::Store(place) => open_existing(place)?.attest(&signed, &context.user())?,
        Location::Url(url) => context
            .runtime
            .block_on(remote(url, context)?.attest(&signed))?,
    }
    for package in &signed {
        output::message(format!("signed {}", package.key));
    }
    output::message(format!(
        "{} signed with key {}, {} of them just now",
        count(chosen.len(), "package"),
        key.public.id,
        signed.len()
    ));
    Ok(())
}

fn choose<'a>(names: &[String], entries: &'a [Entry]) -> Result<Vec<&'a Entry>> {
    if names.is_empty() {
        return Ok(Vec::from_iter(entries));
    }
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        by_file.entry(entry.file()).or_default().push(entry);
    }
    let mut chosen = BTreeMap::new();
    for name in names {
        let namesakes = by_file.get(file_name(name)).into_iter().flatten();
        match Vec::from_iter(namesakes.filter(|entry| is_named(&entry.key, last_two_parts(name))))[..]
        {
            [] => bail!(repack_channel::Error::Absent(name.clone())),
            [only] => chosen.insert(&only.key, *only),
            _ => bail!(Hinted::new(
                format!("several subdirs have {name}"),
                "name it with its subdir"
            )),
        };
    }
    Ok(chosen.into_values().collect())
}
