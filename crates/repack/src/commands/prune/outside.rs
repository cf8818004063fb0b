//! Reading the channels that clients use beside the one that is pruned.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, anyhow};
use repack_channel::{Entry, IndexReader};
use repack_error::Hinted;
use repack_select::outside;
use url::Url;

use crate::commands::location::Location;
use crate::context::Context;
use crate::machine;
use crate::network::Network;

/// By platform. `None` if the channel's packages need no other channel's.
pub(super) fn read(
    channel: &Location,
    reader: &IndexReader,
    entries: &[Entry],
    network: &Network,
    context: &Context,
) -> Result<Option<BTreeMap<String, Vec<Entry>>>> {
    let platforms = outside::platforms_of(entries, machine::platform()?);
    if !platforms
        .iter()
        .any(|platform| outside::is_needed(entries, *platform))
    {
        return Ok(None);
    }
    let mut network = network.naming(channel.url());
    for relation in reader.relations()? {
        network.channels.push(resolve(channel, &relation)?);
    }
    let session = context.session(&network, None)?;
    let solver = session.services.environments()?.solver;
    let mut by_platform = BTreeMap::new();
    for platform in platforms {
        let _phase = session.task.begin("compare", platform.as_str());
        let found = context
            .runtime
            .block_on(outside::reachable(entries, platform, &solver));
        let found = found.map_err(|error| {
            anyhow!(Hinted::new(
                format!("cannot tell what is needed through the other channels: {error}"),
                "name those that clients use with -c, or this one if they use no other; nothing was removed"
            ))
        })?;
        by_platform.insert(platform.to_string(), found);
    }
    Ok(Some(by_platform))
}

fn resolve(channel: &Location, relation: &str) -> Result<String> {
    let place = match channel {
        Location::Url(url) => url.clone(),
        Location::Store(place) if place.to_string_lossy().contains("://") => {
            place.display().to_string()
        }
        Location::Store(folder) => {
            return Ok(std::path::absolute(folder)?
                .join(relation)
                .display()
                .to_string());
        }
    };
    let url =
        Url::parse(&format!("{}/", place.trim_end_matches('/'))).and_then(|url| url.join(relation));
    Ok(url
        .with_context(|| format!("{channel} names the channel {relation}"))?
        .into())
}
