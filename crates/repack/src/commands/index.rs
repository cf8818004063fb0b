//! `repack index`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use repack_channel::{Channel, HeaderChanges};
use repack_error::Hinted;

use crate::output::{self, count};

#[derive(clap::Args)]
pub struct Args {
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

pub fn run(args: Args) -> Result<()> {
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
    indexed.notes().for_each(output::warning);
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
