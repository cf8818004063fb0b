//! `repack serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use repack_error::{Hinted, with_hint};
use repack_server::{Readers, Server, ServerOptions, TlsFiles};

use super::channel::{open_existing, warn_of_rejected};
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
}

/// Of a name's addresses, the least is an IPv4 one if there is any.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(Iterator::min)
        .ok_or("expected HOST:PORT, such as 0.0.0.0:8000")
}

/// The path need not exist.
fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(path.canonicalize().unwrap_or(path))
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let channel = open_existing(&args.channel)?;
    let tokens = args.tokens.open()?;
    let token_file = tokens.path.display().to_string();
    if real_path(&tokens.path)?.starts_with(real_path(&args.channel)?) {
        let cause = format!(
            "{token_file} lies in the channel, where a copy or another server could expose it"
        );
        bail!(Hinted::new(cause, "move it"));
    }
    // A channel that is indexed elsewhere may be read-only here.
    if args.channel.is_dir() && !args.channel.join("noarch/repodata.json").exists() {
        warn_of_rejected(&channel.index()?);
    }
    let tls = args.tls_cert.zip(args.tls_key);
    let options = ServerOptions {
        listen: args.listen,
        tokens,
        allow_anonymous: args.allow_anonymous,
        tls: tls.map(|(chain, key)| TlsFiles { chain, key }),
        max_upload_bytes: args.max_upload.as_u64(),
        log_requests: !args.quiet,
        log: Box::new(|line| output::message(line)),
    };
    let stop = context.stop_signal()?;
    let server = context
        .runtime
        .block_on(Server::bind(channel.clone(), options))?;
    let access = match server.readers()? {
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
    output::message(format!(
        "Serving {} at {} ({access})",
        args.channel.display(),
        server.url()?
    ));
    context.runtime.block_on(server.run(Box::pin(stop)));
    channel.abort_uploads();
    output::message("Stopped");
    Ok(())
}
