//! What a channel's packages can reach in the channels that clients use beside it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, anyhow};
use rattler_conda_types::Subdir;
use repack_channel::{Entry, INSTALLER, INTERPRETER, IndexReader, name_in, parse_spec};
use repack_env::Solver;
use repack_error::Hinted;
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
    let mut platforms =
        BTreeSet::from_iter(entries.iter().flat_map(|entry| entry.subdir().parse()));
    if platforms.remove(&Subdir::NoArch) {
        platforms.insert(machine::platform()?);
    }
    if platforms
        .iter()
        .all(|platform| Walk::new(entries, *platform).waiting.is_empty())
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
            .block_on(Walk::new(entries, platform).finish(&solver));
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

/// Follows dependencies outwards. The channel's own names hide the others', so it ends at those.
struct Walk<'a> {
    platform: Subdir,
    own_names: BTreeSet<&'a str>,
    seen: BTreeSet<String>,
    waiting: Vec<String>,
    has_interpreter: bool,
}

impl<'a> Walk<'a> {
    fn new(entries: &'a [Entry], platform: Subdir) -> Self {
        let here = entries
            .iter()
            .filter(|entry| [platform.as_str(), "noarch"].contains(&entry.subdir()));
        let live = here.filter(|entry| entry.is_live());
        let mut walk = Self {
            platform,
            own_names: live.clone().map(Entry::name).collect(),
            seen: BTreeSet::new(),
            waiting: Vec::new(),
            has_interpreter: false,
        };
        live.for_each(|entry| walk.follow(entry));
        walk
    }

    fn follow(&mut self, entry: &Entry) {
        entry.record.depends.iter().for_each(|spec| self.want(spec));
        self.has_interpreter |= entry.name() == INTERPRETER;
    }

    fn want(&mut self, spec: &str) {
        let name = name_in(spec);
        if !name.starts_with("__")
            && !self.own_names.contains(name)
            && self.seen.insert(spec.into())
        {
            self.waiting.push(spec.into());
        }
    }

    async fn finish(mut self, solver: &Solver) -> Result<Vec<Entry>, repack_env::Error> {
        let mut found = BTreeMap::new();
        while !self.waiting.is_empty() {
            let specs = self
                .waiting
                .drain(..)
                .filter_map(|spec| parse_spec(&spec).ok());
            for record in solver.matching(specs.collect(), self.platform).await? {
                let key = format!("{}/{}", self.platform, record.identifier);
                let entry = Entry {
                    key: key.clone(),
                    record: record.package_record,
                    is_yanked: false,
                };
                self.follow(&entry);
                found.entry(key).or_insert(entry);
            }
            if self.has_interpreter {
                self.want(INSTALLER);
            }
        }
        Ok(found.into_values().collect())
    }
}
