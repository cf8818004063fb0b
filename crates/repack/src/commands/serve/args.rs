//! What `serve` is told, on its command line and in the settings.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, bail};
use ipnet::IpNet;
use repack_build::Part;
use repack_error::Hinted;
use repack_server::{ChannelName, Channels, Log, LogFormat, ProxyOptions, ServerOptions, TlsFiles};

use super::places::Place;
use super::policies::{self, Policies, PolicyArgument};
use crate::commands::token::TokenFile;
use crate::context::Context;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or s3://BUCKET/PREFIX [default: the config file's `serve.channels`, or ./channel]
    channel: Option<PathBuf>,
    /// Host that folder or bucket under /NAME/; repeatable
    #[arg(long = "channel", value_name = "NAME=PLACE", value_parser = named_place, conflicts_with = "channel")]
    named: Vec<(ChannelName, PathBuf)>,
    /// Host a caching proxy of that channel, a name or a URL, under /NAME/; repeatable. Beside it, give a folder with --channel
    #[arg(long, value_name = "NAME=UPSTREAM", value_parser = named_upstream, conflicts_with = "channel")]
    proxy: Vec<(ChannelName, String)>,
    /// Hide and refuse what that file denies in the channel NAME; without a name, in every other channel; repeatable
    #[arg(long, value_name = "[NAME=]FILE")]
    policy: Vec<PolicyArgument>,
    /// Show what the policies would deny, and what that would make uninstallable; serve nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// The size limit of the packages that the proxies keep
    #[arg(long, default_value = "50GiB", value_name = "SIZE")]
    proxy_max_size: bytesize::ByteSize,
    /// Let an upstream send the proxy to this host for its files; repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    proxy_allow_host: Vec<String>,
    /// The address and port; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:8000", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    tokens: TokenFile,
    /// Let anyone read while there are no tokens, even beyond loopback or with a named token file
    #[arg(long)]
    allow_anonymous: bool,
    /// A PEM certificate chain, to serve HTTPS
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The size limit of an upload
    #[arg(long, default_value = "16GiB", value_name = "SIZE")]
    max_upload: bytesize::ByteSize,
    /// Log only the server's own failures
    #[arg(long)]
    quiet: bool,
    /// How each request is logged
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
    /// Take the client's address from the X-Forwarded-For of this address or network; repeatable
    #[arg(long, value_name = "ADDR[/BITS]", value_parser = network)]
    trusted_proxy: Vec<IpNet>,
}

/// Of a name's addresses, the least is an IPv4 one if there is any.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(Iterator::min)
        .ok_or("expected HOST:PORT, such as 0.0.0.0:8000")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let single = || text.parse::<IpAddr>().map(IpNet::from);
    text.parse()
        .or_else(|_| single())
        .map_err(|_| "expected an address or a network, such as 10.0.0.0/24")
}

fn named_place(text: &str) -> Result<(ChannelName, PathBuf), String> {
    let (name, place) = text
        .split_once('=')
        .ok_or("expected NAME=PLACE, such as dev=/srv/dev")?;
    Ok((name.parse()?, place.into()))
}

fn named_upstream(text: &str) -> Result<(ChannelName, String), String> {
    let (name, upstream) = text
        .split_once('=')
        .ok_or("expected NAME=UPSTREAM, such as conda-forge=conda-forge")?;
    Ok((name.parse()?, upstream.into()))
}

impl Args {
    pub(super) fn log_format(&self) -> LogFormat {
        match self.log_format.as_str() {
            "json" => LogFormat::Json,
            _ => LogFormat::Text,
        }
    }

    pub(super) fn options(
        &self,
        places: &Channels<Place>,
        settings: &Settings,
        context: &Context,
        log: &Log,
    ) -> Result<ServerOptions> {
        let has_proxy = places
            .all()
            .iter()
            .any(|(_, place)| matches!(place, Place::Upstream(_)));
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        Ok(ServerOptions {
            listen: self.listen,
            tokens: self.tokens.open()?,
            allow_anonymous: self.allow_anonymous,
            tls: tls.map(|(chain, key)| TlsFiles { chain, key }),
            max_upload_bytes: self.max_upload.as_u64(),
            log_requests: !self.quiet,
            log: log.clone(),
            trusted_proxies: self.trusted_proxy.clone(),
            policies: self.policies(places, settings)?,
            proxies: ProxyOptions {
                // Other servers need no home folder.
                cache: match has_proxy {
                    true => context.cache_by(settings)?.folder(Part::PROXY),
                    false => PathBuf::new(),
                },
                max_bytes: self.proxy_max_size.as_u64(),
                allowed_hosts: self.proxy_allow_host.clone(),
                cleartext: context.cleartext.clone(),
            },
        })
    }

    pub(super) fn policies(
        &self,
        places: &Channels<Place>,
        settings: &Settings,
    ) -> Result<Policies> {
        policies::read(&self.policy, places, &settings.serve)
    }

    pub(super) fn places(&self, settings: &Settings) -> Result<Channels<Place>> {
        if let Some(place) = &self.channel {
            return Ok(Channels::One(Place::Store(place.clone())));
        }
        let settings = &settings.serve;
        let stores = given_or(&self.named, &settings.channels)
            .map(|(name, place)| (name, Place::Store(place)));
        let proxies = given_or(&self.proxy, &settings.proxies)
            .map(|(name, channel)| (name, Place::Upstream(channel)));
        let mut named = BTreeMap::new();
        for (name, place) in stores.chain(proxies) {
            if named.insert(name.clone(), place).is_some() {
                bail!(Hinted::new(
                    format!("two channels are called {name}"),
                    "give each its own name"
                ));
            }
        }
        if named.is_empty() {
            return Ok(Channels::One(Place::Store("channel".into())));
        }
        Ok(Channels::Named(named))
    }
}

fn given_or<T: Clone>(
    given: &[(ChannelName, T)],
    settings: &BTreeMap<ChannelName, T>,
) -> impl Iterator<Item = (ChannelName, T)> {
    match given {
        [] => Vec::from_iter(settings.clone()).into_iter(),
        _ => Vec::from(given).into_iter(),
    }
}
