//! `repack serve`.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ipnet::IpNet;
use repack_channel::Channel;
use repack_error::{Hinted, with_hint};
use repack_server::{ChannelName, Channels, LogFormat, Readers, Server, ServerOptions, TlsFiles};

use super::channel::warn_of_rejected;
use super::location::open_existing;
use super::token::TokenFile;
use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or s3://BUCKET/PREFIX [default: the settings' `serve.channels`, or ./channel]
    channel: Option<PathBuf>,
    /// Host that folder or bucket under /NAME/; repeatable
    #[arg(long = "channel", value_name = "NAME=PLACE", value_parser = named_place, conflicts_with = "channel")]
    named: Vec<(ChannelName, PathBuf)>,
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

/// The path need not exist.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(path.canonicalize().unwrap_or(path))
}

fn named_place(text: &str) -> Result<(ChannelName, PathBuf), String> {
    let (name, place) = text
        .split_once('=')
        .ok_or("expected NAME=PLACE, such as dev=/srv/dev")?;
    Ok((name.parse()?, place.into()))
}

impl Args {
    fn places(&self, context: &Context) -> Result<Channels<PathBuf>> {
        let mut named = BTreeMap::new();
        for (name, place) in &self.named {
            if named.insert(name.clone(), place.clone()).is_some() {
                bail!(Hinted::new(
                    format!("two channels are called {name}"),
                    "give each its own name"
                ));
            }
        }
        if named.is_empty() {
            named = context.settings.serve.channels.clone();
        }
        Ok(match &self.channel {
            Some(place) => Channels::One(place.clone()),
            None if named.is_empty() => Channels::One("channel".into()),
            None => Channels::Named(named),
        })
    }
}

fn open(place: &Path, token_file: &Path) -> Result<Channel> {
    let channel = open_existing(place)?;
    if real_path(token_file)?.starts_with(real_path(place)?) {
        let cause = format!(
            "{} lies in the channel, where a copy or another server could expose it",
            token_file.display()
        );
        bail!(Hinted::new(cause, "move it"));
    }
    // A server that only reads may not see that folder.
    let _ = channel.incoming().remove_leftovers();
    // A channel that is indexed elsewhere may be read-only here.
    if place.is_dir() && !place.join("noarch/repodata.json").exists() {
        warn_of_rejected(&channel.index()?);
    }
    Ok(channel)
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let tokens = args.tokens.open()?;
    let token_file = tokens.path.display().to_string();
    let places = args.places(context)?;
    let channels = places.try_map(|place| open(place, &tokens.path))?;
    let tls = args.tls_cert.zip(args.tls_key);
    let options = ServerOptions {
        listen: args.listen,
        tokens,
        allow_anonymous: args.allow_anonymous,
        tls: tls.map(|(chain, key)| TlsFiles { chain, key }),
        max_upload_bytes: args.max_upload.as_u64(),
        log_requests: !args.quiet,
        log_format: match args.log_format.as_str() {
            "json" => LogFormat::Json,
            _ => LogFormat::Text,
        },
        trusted_proxies: args.trusted_proxy,
        log: Box::new(|line| output::message(line)),
    };
    let stop = context.stop_signal()?;
    let server = context.runtime.block_on(Server::bind(&channels, options))?;
    let access = match context.runtime.block_on(server.readers())? {
        Readers::Anyone => "anyone who can connect may read".into(),
        Readers::TokenHolders => format!("every request needs a token from {token_file}"),
        Readers::Nobody => {
            output::warning(with_hint(
                format!("{token_file} has no tokens, so every request is refused"),
                Some(
                    "restore the file, run `repack token add NAME`, or pass --allow-anonymous"
                        .into(),
                ),
            ));
            "nobody may read yet".into()
        }
    };
    let shown = places.all().into_iter().map(|(name, place)| match name {
        Some(name) => format!("{} as /{name}/", place.display()),
        None => place.display().to_string(),
    });
    output::message(format!(
        "Serving {} at {} ({access})",
        output::joined(shown, ", "),
        server.url()?
    ));
    context.runtime.block_on(server.run(Box::pin(stop)));
    for (_, channel) in channels.all() {
        channel.abort_uploads();
    }
    output::message("Stopped");
    Ok(())
}
