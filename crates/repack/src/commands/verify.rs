//! `repack verify`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use rayon::prelude::*;
use repack_build::ProofRequest;
use repack_channel::Entry;
use repack_channel::names::file_name;
use repack_error::Hinted;
use repack_select::Locked;
use repack_signing::{Attestations, PublicKey, Subject, Unverified};

use super::download::{NamedFile, is_package};
use super::location::{Location, open_existing};
use super::solvable;
use crate::context::Context;
use crate::machine;
use crate::network::Network;
use crate::output::{self, count, joined};

const SHOWN_PATHS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A package, or a channel's folder, s3://BUCKET/PREFIX or URL
    #[arg(value_name = "PACKAGE|CHANNEL")]
    target: PathBuf,
    /// Also prove the package's files against the vendor's archives; those not given here are fetched
    #[arg(long, num_args = 0.., value_name = "ARCHIVE")]
    source: Option<Vec<PathBuf>>,
    /// Also name each package of the channel whose dependencies cannot be met
    #[arg(long, conflicts_with = "source")]
    solve: bool,
    /// Also require each package to be signed with this public key; repeatable, and then any of them will do
    #[arg(long, value_name = "PEM", allow_hyphen_values = true)]
    key: Vec<PathBuf>,
    #[command(flatten)]
    network: Network,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let shown = args.target.display();
    let mut keys = Vec::new();
    for file in &args.key {
        keys.extend(PublicKey::read_all(file)?);
    }
    if !is_package(&args.target) {
        if args.source.is_some() {
            bail!("--source needs a package, and {shown} is not one");
        }
        let channel = Location::from(args.target.into_os_string());
        verify_channel(&channel, context)?;
        if !keys.is_empty() {
            verify_signatures(&channel, &keys, context)?;
        }
        if args.solve {
            solvable::check(&channel, &args.network, context)?;
        }
        return Ok(());
    }
    if args.solve {
        bail!("--solve needs a channel, and {shown} is a package");
    }
    let file = NamedFile::fetch(&args.target, &args.network, context)?;
    let package = file.path.clone();
    let info = repack_package::verify(&package).with_context(|| shown.to_string())?;
    output::message(format!(
        "{shown}: every file has the hash that the package lists"
    ));
    if !keys.is_empty() {
        let subject = Subject {
            file: &Locked {
                location: shown.to_string(),
                ..Locked::default()
            }
            .file_name(),
            sha256: &repack_digest::sha256_of(&package)?,
        };
        let key = signer(file.attestations(&args.network, context)?, subject, &keys)
            .with_context(|| shown.to_string())?;
        output::message(format!("{shown}: signed with {key}"));
    }
    let Some(archives) = &args.source else {
        return Ok(());
    };
    let provenance = info
        .provenance()?
        .with_context(|| format!("{shown} records no sources, since repack did not build it"))?;
    // A mirror keeps the original beside its slim build.
    let beside = provenance
        .original()
        .map(|original| package.with_file_name(file_name(&original.name)));
    let beside = Vec::from_iter(beside.filter(|file| file.is_file()));
    let archives = if archives.is_empty() {
        &beside
    } else {
        archives
    };
    let session = context.session(&args.network, None)?;
    let scratch = session.services.scratch.folder("verify")?;
    let request = ProofRequest {
        package: &package,
        provenance: &provenance,
        archives,
        scratch: scratch.path(),
        threads: machine::cores().get(),
    };
    let proof = repack_build::prove(request, &session.services.downloads, &session.task)?;
    if !proof.faults.is_empty() {
        bail!(
            "{shown} does not match its sources\n  {}",
            proof.faults.join("\n  ")
        );
    }
    if let Some(original) = provenance.original() {
        let sha256 = original.sha256.as_deref().unwrap_or_default();
        output::message(format!(
            "made from {}, whose sha256 is {sha256}",
            original.name
        ));
    }
    if proof.identical + proof.relocated + proof.slimmed == 0 {
        output::message("skipped: no file could be compared with a source");
    }
    output::message(format!(
        "byte for byte the vendor's: {}",
        count(proof.identical, "file")
    ));
    output::message(format!(
        "relocated, with the vendor's code and data: {}",
        count(proof.relocated, "file")
    ));
    if proof.slimmed > 0 {
        output::message(format!(
            "slimmed, with all the vendor's code for {}: {}",
            provenance.slimmed_for.join(", "),
            count(proof.slimmed, "file")
        ));
    }
    let mut sources = provenance.lock.sources.iter();
    let maker = match sources.any(|source| source.built_from.is_some()) {
        true => "build backend",
        false => "recipe",
    };
    list(&format!("made or changed by the {maker}"), &proof.own);
    list(
        "skipped, since the source is a folder, a repository or a local file that was not given",
        &proof.skipped,
    );
    Ok(())
}

fn verify_channel(channel: &Location, context: &Context) -> Result<()> {
    let shown = channel.to_string();
    let verified = match channel {
        Location::Store(place) => open_existing(place)?.verify()?,
        Location::Url(_) => {
            let reader = channel.reader(context)?;
            let verified = reader.verify_listed().context(shown.clone())?;
            channel.report_hidden(&reader, verified.packages)?;
            verified
        }
    };
    if !verified.faults.is_empty() {
        let cause = format!(
            "{shown} has {}\n  {}",
            count(verified.faults.len(), "fault"),
            verified.faults.join("\n  ")
        );
        bail!(Hinted::new(
            cause,
            "take damaged packages, history and notes from a backup, or remove them; correct a bad patch_instructions.json; then `repack index` mends the rest"
        ));
    }
    output::message(format!(
        "{shown}: {} and the index agree",
        count(verified.packages, "package")
    ));
    Ok(())
}

fn signer<'k>(
    attestations: Option<Attestations>,
    subject: Subject,
    keys: &'k [PublicKey],
) -> Result<&'k PublicKey, Unverified> {
    attestations
        .ok_or(Unverified::Unsigned)?
        .verify(subject, keys)
}

/// The index has just been found to have the packages' true hashes.
fn verify_signatures(channel: &Location, keys: &[PublicKey], context: &Context) -> Result<()> {
    let reader = channel.reader(context)?;
    let entries = reader.entries_with_yanked()?;
    let check = |entry: &Entry| {
        let sha256 = entry.sha256().unwrap_or_default();
        let attestations = match reader.attestations(entry)? {
            None if channel.url().is_none() => reader.attestations_at(&entry.key)?,
            listed => listed,
        };
        Ok(signer(
            attestations,
            Subject {
                file: entry.file(),
                sha256: &sha256,
            },
            keys,
        ))
    };
    let signers = entries.par_iter().map(check).collect::<Result<Vec<_>>>()?;
    let faults = entries
        .iter()
        .zip(&signers)
        .filter_map(|(entry, signer)| Some(format!("{}: {}", entry.key, signer.as_ref().err()?)));
    let faults = Vec::from_iter(faults);
    if !faults.is_empty() {
        bail!(Hinted::new(
            format!(
                "{channel} has {} without a trusted signature\n  {}",
                count(faults.len(), "package"),
                faults.join("\n  ")
            ),
            "remove those that you cannot vouch for, and sign the others with `repack sign`; for another trusted key, add --key"
        ));
    }
    for key in keys {
        let signed = signers
            .iter()
            .flatten()
            .filter(|signer| signer.id == key.id);
        output::message(format!(
            "{channel}: {} signed with {key}",
            count(signed.count(), "package")
        ));
    }
    Ok(())
}

fn list(label: &str, paths: &[String]) {
    if !paths.is_empty() {
        let more = if paths.len() > SHOWN_PATHS {
            " and more"
        } else {
            ""
        };
        output::message(format!(
            "{label}: {}{more}",
            joined(paths.iter().take(SHOWN_PATHS), ", ")
        ));
    }
}
