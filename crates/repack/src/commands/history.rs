//! `repack history`.

use anyhow::{Result, bail};
use repack_channel::Event;
use repack_error::Hinted;

use super::location::Location;
use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, s3://BUCKET/PREFIX or the URL of a `repack serve`
    channel: Location,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let reader = args.channel.reader(context)?;
    let events = reader.history()?;
    // A server answers only for a channel that it has, while a bucket takes any prefix.
    if events.is_empty() && args.channel.url().is_none() && !reader.is_channel()? {
        bail!(Hinted::new(
            format!("{} is no channel", args.channel),
            "check the path"
        ));
    }
    if args.json {
        return Ok(output::json(&events)?);
    }
    if events.is_empty() {
        output::message("No change is on record.");
    }
    Ok(output::table(events.iter().map(row))?)
}

fn row(event: &Event) -> String {
    let Event {
        time,
        who,
        action,
        package,
        ..
    } = event;
    let from = event.from.as_ref().map(|from| format!(" from {from}"));
    format!(
        "{time:.0}\t{who}\t{action}\t{package}{}",
        from.unwrap_or_default()
    )
}
