//! `repack verify`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use repack_error::Hinted;

use super::channel::open_existing;
use crate::context::{Context, Network};
use crate::output::{self, count, joined};

#[derive(clap::Args)]
pub struct Args {
    /// A package, a channel's folder or s3://BUCKET/PREFIX
    #[arg(value_name = "PACKAGE|CHANNEL")]
    target: PathBuf,
    /// Also prove the package's files against the vendor's archives; those not given here are fetched
    #[arg(long, num_args = 0.., value_name = "ARCHIVE")]
    source: Option<Vec<PathBuf>>,
    #[command(flatten)]
    network: Network,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let shown = args.target.display();
    if !super::inspect::is_package(&args.target) {
        if args.source.is_some() {
            bail!("--source needs a package, and {shown} is not one");
        }
        let verified = open_existing(&args.target)?.verify()?;
        if !verified.faults.is_empty() {
            bail!(Hinted::new(
                format!(
                    "{shown} has {}\n  {}",
                    count(verified.faults.len(), "fault"),
                    joined(&verified.faults, "\n  ")
                ),
                "restore or remove the damaged packages, then run `repack index`"
            ));
        }
        output::message(format!(
            "{shown}: {} and the index agree",
            count(verified.packages, "package")
        ));
        return Ok(());
    }
    let info = repack_package::verify(&args.target).with_context(|| shown.to_string())?;
    output::message(format!(
        "{shown}: every file has the hash that the package lists"
    ));
    let Some(archives) = &args.source else {
        return Ok(());
    };
    let provenance = info
        .provenance()?
        .with_context(|| format!("{shown} records no sources, since repack did not build it"))?;
    let proof =
        context
            .workshop(&args.network, None)?
            .prove(&args.target, &provenance, archives)?;
    context.progress.finish();
    if !proof.faults.is_empty() {
        bail!(
            "{shown} does not match its sources\n  {}",
            joined(&proof.faults, "\n  ")
        );
    }
    output::message(format!(
        "byte for byte the vendor's: {}\nrelocated, with the vendor's code and data: {}",
        count(proof.identical, "file"),
        count(proof.relocated, "file")
    ));
    for (label, paths) in [
        ("made or changed by the recipe", &proof.own),
        (
            "skipped, since the source is a folder, a repository or a local file that was not given",
            &proof.skipped,
        ),
    ] {
        if !paths.is_empty() {
            output::message(format!(
                "{label}: {}{}",
                joined(paths.iter().take(20), ", "),
                if paths.len() > 20 { " and more" } else { "" }
            ));
        }
    }
    Ok(())
}
