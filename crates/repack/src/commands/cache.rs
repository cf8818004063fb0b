//! `repack cache`.

use anyhow::Result;
use repack_build::Usage;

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
    #[command(after_help = "Example:\n  repack cache show")]
    Show,
    /// Remove work folders, unpacked archives and remembered payloads
    #[command(after_help = "Example:\n  repack cache prune --all")]
    Prune {
        /// Also remove what must be downloaded again
        #[arg(long)]
        all: bool,
    },
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let cache = context.cache()?;
    let before = cache.usage();
    let root = cache.root.display();
    if let Some(Action::Prune { all }) = args.action {
        cache.prune(all)?;
        let removed = total(&before).saturating_sub(total(&cache.usage()));
        output::message(format!("removed {} from {root}", size(removed)));
        return Ok(());
    }
    let mut rows = Vec::new();
    for Usage { part, bytes } in &before {
        rows.push(format!("{}\t{}\t{}", part.name, size(*bytes), part.holds));
    }
    rows.push(format!("total\t{}\t{root}", size(total(&before))));
    Ok(output::table(rows)?)
}

fn total(usage: &[Usage]) -> u64 {
    usage.iter().map(|usage| usage.bytes).sum()
}
