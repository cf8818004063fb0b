//! `repack serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Result, bail};
use repack_channel::{Server, ServerOptions};
use repack_error::Hinted;

use super::token::TokenFile;
use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or s3://BUCKET/PREFIX
    #[arg(default_value = "channel")]
    channel: PathBuf,
    /// The address and port; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:8000", value_name = "ADDR", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    tokens: TokenFile,
    /// Listen beyond loopback although there are no tokens, so that anyone can read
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
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(Iterator::min)
        .ok_or("expected HOST:PORT, such as 0.0.0.0:8000")
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (channel, tokens) = (
        super::channel::open_existing(&args.channel)?,
        args.tokens.open()?,
    );
    let real =
        |path: &PathBuf| std::path::absolute(path).map(|path| path.canonicalize().unwrap_or(path));
    if real(&tokens.0)?.starts_with(real(&args.channel)?) {
        let cause = format!(
            "{} lies in the channel, where a copy or another server could expose it",
            tokens.0.display()
        );
        bail!(Hinted::new(cause, "move it"));
    }
    // A channel that is indexed elsewhere may be read-only here.
    if args.channel.is_dir() && !args.channel.join("noarch/repodata.json").exists() {
        channel.index()?.rejected.iter().for_each(|(key, cause)| {
            output::warning(format!("{key} is left out of the index: {cause}"))
        });
    }
    let access = if tokens.list()?.is_empty() {
        "anyone who can connect may read".into()
    } else {
        format!("every request needs a token from {}", tokens.0.display())
    };
    let options = ServerOptions {
        listen: args.listen,
        tokens,
        allow_anonymous: args.allow_anonymous,
        tls: args.tls_cert.zip(args.tls_key),
        max_upload_bytes: args.max_upload.0,
        log_requests: !args.quiet,
        log: Box::new(|line| output::message(line)),
    };
    let (stop, server) = (
        context.stop_signal()?,
        context.runtime.block_on(Server::bind(channel, options))?,
    );
    output::message(format!(
        "Serving {} at {} ({access})",
        args.channel.display(),
        server.url()?
    ));
    context.runtime.block_on(server.run(stop));
    output::message("Stopped");
    Ok(())
}
