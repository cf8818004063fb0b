//! Which of a server's channels has which policy, and what they would deny.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use repack_error::Hinted;
use repack_policy::Policy;
use repack_server::{ChannelName, Channels, own_date};

use super::places::{Place, upstream_url};
use crate::commands::location::open_existing;
use crate::commands::policy::consequences;
use crate::context::Context;
use crate::machine;
use crate::output::{self, count};
use crate::settings::Serve;

pub(super) type Policies = BTreeMap<Option<ChannelName>, Arc<Policy>>;

#[derive(Clone)]
pub(super) struct PolicyArgument {
    channel: Option<ChannelName>,
    file: PathBuf,
}

impl FromStr for PolicyArgument {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let named = text
            .split_once('=')
            .and_then(|(name, file)| Some((name.parse().ok()?, file)));
        let (channel, file) = named.unzip();
        Ok(Self {
            channel,
            file: file.unwrap_or(text).into(),
        })
    }
}

/// A name that is no channel's is an error, since the channel that was meant would go unguarded.
fn files<'a>(
    given: &'a [PolicyArgument],
    places: &Channels<Place>,
    settings: &'a Serve,
) -> Result<BTreeMap<Option<ChannelName>, &'a PathBuf>> {
    let mut files = BTreeMap::new();
    for PolicyArgument { channel, file } in given {
        // An only channel goes by any name.
        let channel = channel
            .clone()
            .filter(|_| matches!(places, Channels::Named(_)));
        if files.insert(channel, file).is_some() {
            bail!(Hinted::new(
                "one channel has two policies",
                "put their rules into one file"
            ));
        }
    }
    let Channels::Named(named) = places else {
        return Ok(files);
    };
    let is_in_settings = |name: &ChannelName| {
        settings.channels.contains_key(name) || settings.proxies.contains_key(name)
    };
    let mut names = files.keys().flatten().chain(
        settings
            .policies
            .keys()
            .filter(|name| !is_in_settings(name)),
    );
    if let Some(unknown) = names.find(|name| !named.contains_key(*name)) {
        bail!(Hinted::new(
            format!("there is a policy for {unknown}, but no such channel"),
            format!("the channels are {}", output::joined(named.keys(), ", "))
        ));
    }
    let file_of = |name: &ChannelName| {
        let file = files
            .get(&Some(name.clone()))
            .copied()
            .or(settings.policies.get(name))
            .or(files.get(&None).copied());
        Some((Some(name.clone()), file?))
    };
    Ok(named.keys().filter_map(file_of).collect())
}

pub(super) fn read(
    given: &[PolicyArgument],
    places: &Channels<Place>,
    settings: &Serve,
) -> Result<Policies> {
    let mut by_file = BTreeMap::new();
    let mut policies = Policies::new();
    for (channel, file) in files(given, places, settings)? {
        if !by_file.contains_key(file) {
            by_file.insert(file, Arc::new(Policy::read(file)?));
        }
        policies.insert(channel, by_file[file].clone());
    }
    Ok(policies)
}

/// Of a proxy, only this machine's platform is read, and ages are the packages' own.
pub(super) fn dry_run(
    places: &Channels<Place>,
    policies: &Policies,
    context: &Context,
) -> Result<()> {
    if policies.is_empty() {
        bail!(Hinted::new(
            "--dry-run shows what a policy would deny, and there is none",
            "add --policy FILE"
        ));
    }
    for (name, place) in places.all() {
        let Some(policy) = policies.get(&name.cloned()) else {
            continue;
        };
        let mut shown = name.map_or("/".into(), |name| format!("/{name}/"));
        let (reader, entries) = match place {
            Place::Store(place) => {
                let reader = open_existing(place)?.reader();
                let entries = reader
                    .entries_with_yanked()
                    .with_context(|| place.display().to_string())?;
                (reader, entries)
            }
            Place::Upstream(channel) => {
                let (reader, platform) = (
                    context.index_reader(upstream_url(channel)?.as_str())?,
                    machine::platform()?,
                );
                let mut entries = reader.entries_in("noarch")?;
                entries.extend(reader.entries_in(platform.as_str())?);
                shown += &format!(" for {platform}");
                (reader, entries)
            }
        };
        let now = Timestamp::now();
        let mut denied = BTreeMap::new();
        let mut unmatched = BTreeSet::from_iter(policy.denied_specs());
        for subdir in entries.chunk_by(|a, b| a.subdir() == b.subdir()) {
            for (entry, candidate) in subdir.iter().zip(policy.candidates(&reader, subdir)?) {
                for spec in policy.matching_specs(candidate.facts()) {
                    unmatched.remove(spec);
                }
                let too_new = || {
                    policy
                        .age_denial(candidate.facts(), own_date(&entry.record), now)
                        .map(|(denial, _)| denial)
                };
                let denial = policy
                    .judge(&candidate)
                    .or_else(|| too_new().filter(|_| matches!(place, Place::Upstream(_))));
                denied.extend(denial.map(|denial| (entry.key.as_str(), denial)));
            }
        }
        let rows = consequences(&denied, &entries);
        let dependents = rows.len() - denied.len();
        output::table(rows)?;
        for spec in unmatched {
            output::warning(format!("{shown}: `{spec}` matches no package"));
        }
        output::message(format!(
            "{shown}: the policy would deny {} of {}, and make {dependents} more uninstallable",
            denied.len(),
            count(entries.len(), "package")
        ));
    }
    Ok(())
}
