//! `repack cache`.

use anyhow::Result;

use crate::context::Context;
use crate::output::{self, size};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what is kept (the default)
    Show,
    /// Remove work folders, unpacked archives and remembered payloads
    Prune {
        /// Also remove what must be downloaded again
        #[arg(long)]
        all: bool,
    },
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let cache = context.cache()?;
    let total = |parts: &[repack_build::Part]| parts.iter().map(|part| part.bytes).sum::<u64>();
    let parts = cache.parts();
    if let Some(Action::Prune { all }) = args.action {
        cache.prune(all)?;
        output::message(format!(
            "removed {} from {}",
            size(total(&parts).saturating_sub(total(&cache.parts()))),
            cache.0.display()
        ));
        return Ok(());
    }
    let rows = parts
        .iter()
        .map(|part| format!("{}\t{}\t{}", part.name, size(part.bytes), part.holds));
    Ok(output::table(rows.chain([format!(
        "total\t{}\t{}",
        size(total(&parts)),
        cache.0.display()
    )]))?)
}
