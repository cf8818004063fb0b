//! The channels of a server, and which of them a path is in.

use std::collections::BTreeMap;

use repack_channel::Channel;
use url::Url;

use crate::channel_name::ChannelName;
use crate::error::Error;
use crate::file_cache::FileCache;
use crate::options::ServerOptions;
use crate::policy::Filter;
use crate::proxy::{Proxy, ProxyGroup};
use crate::publisher::Publisher;

/// What a server hosts.
#[derive(Debug, Clone)]
pub enum Channels<C> {
    /// At the root.
    One(C),
    /// Each under `/NAME/`.
    Named(BTreeMap<ChannelName, C>),
}

impl<C> Channels<C> {
    pub fn try_map<D, E>(
        &self,
        mut convert: impl FnMut(Option<&ChannelName>, &C) -> Result<D, E>,
    ) -> Result<Channels<D>, E> {
        Ok(match self {
            Self::One(only) => Channels::One(convert(None, only)?),
            Self::Named(named) => {
                let converted = named
                    .iter()
                    .map(|(name, channel)| Ok((name.clone(), convert(Some(name), channel)?)));
                Channels::Named(converted.collect::<Result<_, E>>()?)
            }
        })
    }

    /// Each with its name, if it has one.
    pub fn all(&self) -> Vec<(Option<&ChannelName>, &C)> {
        match self {
            Self::One(only) => vec![(None, only)],
            Self::Named(named) => named
                .iter()
                .map(|(name, channel)| (Some(name), channel))
                .collect(),
        }
    }

    /// An only channel goes by any name, since upload tools must give one.
    pub(crate) fn get(&self, name: &str) -> Option<(Option<&ChannelName>, &C)> {
        match self {
            Self::One(only) => Some((None, only)),
            Self::Named(named) => named
                .get_key_value(name)
                .map(|(name, channel)| (Some(name), channel)),
        }
    }
}

/// Where a channel's files come from.
pub enum Source {
    Own(Channel),
    /// The URL of the channel that is proxied.
    Upstream(Url),
}

pub(crate) enum Served {
    Own(Hosted),
    Proxied(Proxy, Option<Filter>),
}

impl Channels<Source> {
    pub(crate) fn serve(&self, options: &ServerOptions) -> Result<Channels<Served>, Error> {
        let upstreams = self
            .all()
            .into_iter()
            .filter_map(|(name, source)| match source {
                Source::Upstream(url) => Some((name?, url)),
                Source::Own(_) => None,
            });
        let mut proxies = ProxyGroup::new(upstreams, &options.proxies, &options.log);
        self.try_map(|name, source| {
            let filter = options
                .policies
                .get(&name.cloned())
                .cloned()
                .map(Filter::new);
            Ok(match source {
                Source::Own(channel) => Served::Own(Hosted::new(channel, filter)),
                Source::Upstream(url) => Served::Proxied(proxies.start(url)?, filter),
            })
        })
    }
}

/// A channel with what the server keeps for it.
pub(crate) struct Hosted {
    pub channel: Channel,
    pub cache: FileCache,
    pub publisher: Publisher,
    pub filter: Option<Filter>,
}

impl Hosted {
    fn new(channel: &Channel, filter: Option<Filter>) -> Self {
        Self {
            channel: channel.clone(),
            cache: FileCache::default(),
            publisher: Publisher::start(channel),
            filter,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_plain_and_is_no_other_part_of_an_address() {
        for name in ["dev", "conda-forge", "2026.1_a"] {
            assert!(name.parse::<ChannelName>().is_ok(), "{name}");
        }
        for name in [
            "", "Dev", "a/b", "..", "-a", "<b>", "t", "api", "noarch", "linux-64",
        ] {
            assert!(name.parse::<ChannelName>().is_err(), "{name}");
        }
    }
}
