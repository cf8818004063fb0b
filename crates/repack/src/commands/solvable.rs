//! `repack verify CHANNEL --solve`.

use anyhow::{Result, bail};
use repack_channel::Entry;
use repack_error::Hinted;
use repack_select::Unsolvable;

use super::location::Location;
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, count};

pub fn check(channel: &Location, network: &Network, context: &Context) -> Result<()> {
    let mut entries = channel.entries(&channel.reader(context)?)?;
    entries.retain(Entry::is_live);
    let first = match channel {
        Location::Store(place) => place.display().to_string(),
        Location::Url(url) => url.clone(),
    };
    let session = context.session(&network.naming(channel.url()).after(first), None)?;
    let solver = session.services.environments()?.solver;
    let phase = session
        .task
        .begin("solve", &count(entries.len(), "package"));
    let Unsolvable { warnings, faults } = context
        .runtime
        .block_on(Unsolvable::among(&entries, &solver))?;
    drop(phase);
    warnings.iter().for_each(output::warning);
    if !faults.is_empty() {
        bail!(Hinted::new(
            format!(
                "{channel} has {} whose dependencies cannot be met\n  {}",
                count(faults.len(), "package"),
                output::joined(
                    faults.iter().map(|fault| fault.replace('\n', "\n    ")),
                    "\n  "
                )
            ),
            "publish what they need, add the channel that has it with -c, or yank them"
        ));
    }
    output::message(format!(
        "{channel}: the dependencies of {} can be met",
        count(entries.len(), "package")
    ));
    Ok(())
}
