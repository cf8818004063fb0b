//! The HTTP server: connections here, routes in the modules beside it.

mod access;
mod download;
mod held;
mod routes;
mod upload;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::channel::Channel;
use crate::error::{Error, Result};
use crate::tokens::Tokens;

/// Only silence ends a transfer: a slow reader may take as long as it needs.
const IDLE: Duration = Duration::from_secs(120);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);
/// Bounds what a connection holds in memory.
const BUFFER_BYTES: usize = 128 << 10;

/// How to serve.
pub struct ServerOptions {
    /// Where to listen.
    pub listen: SocketAddr,
    /// Read again at every request.
    pub tokens: Tokens,
    /// Whether anyone may read from beyond loopback while there are no tokens.
    pub allow_anonymous: bool,
    /// The PEM files of a certificate chain and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The size limit of an upload.
    pub max_upload_bytes: u64,
    /// Whether requests that succeed are logged too.
    pub log_requests: bool,
    /// Told one line for each request.
    pub log: Box<dyn Fn(&str) + Send + Sync>,
}

struct Site {
    channel: Channel,
    options: ServerOptions,
    held: held::Held,
}

impl ServerOptions {
    fn may_be_open(&self) -> bool {
        self.allow_anonymous || self.listen.ip().is_loopback()
    }
}

/// A server that is listening.
pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    site: Arc<Site>,
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let wrong = |path: &Path, error: &dyn std::error::Error| {
        Error::unusable(
            format!("{}: {error}", path.display()),
            "give a PEM certificate chain and its private key",
        )
    };
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| wrong(certificate, &error))?;
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| wrong(key, &error))?;
    let builder = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ))
    .with_safe_default_protocol_versions();
    let config = builder
        .and_then(|builder| {
            builder
                .with_no_client_auth()
                .with_single_cert(chain, private)
        })
        .map_err(|error| wrong(certificate, &error))?;
    Ok(Arc::new(config).into())
}

impl Server {
    /// Checks the options and starts listening.
    pub async fn bind(channel: Channel, options: ServerOptions) -> Result<Self> {
        if options.tokens.list()?.is_empty() && !options.may_be_open() {
            return Err(Error::unusable(
                format!(
                    "anyone who can reach {} could read the channel",
                    options.listen
                ),
                "add a token with `repack token add NAME`, or pass --allow-anonymous",
            ));
        }
        let tls = options
            .tls
            .as_ref()
            .map(|(certificate, key)| acceptor(certificate, key))
            .transpose()?;
        let busy = |error| {
            Error::unusable(
                format!("cannot listen on {}: {error}", options.listen),
                "choose another address with --listen",
            )
        };
        let listener = TcpListener::bind(options.listen).await.map_err(busy)?;
        Ok(Self {
            listener,
            tls,
            site: Arc::new(Site {
                channel,
                options,
                held: held::Held::default(),
            }),
        })
    }

    /// The channel's URL.
    pub fn url(&self) -> Result<String> {
        Ok(format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.listener.local_addr()?
        ))
    }

    /// Serves until `stop`, then lets running requests finish.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let connections = GracefulShutdown::new();
        let accept = async {
            loop {
                match self.listener.accept().await {
                    Ok((socket, peer)) => drop(tokio::spawn(connect(
                        socket,
                        peer,
                        self.tls.clone(),
                        self.site.clone(),
                        connections.watcher(),
                    ))),
                    Err(error) => {
                        // Usually there are no file descriptors left, which passes.
                        (self.site.options.log)(&format!("cannot accept a connection: {error}"));
                        tokio::time::sleep(Duration::from_millis(200)).await;
                    }
                }
            }
        };
        tokio::select! { () = accept => {}, () = stop => {} }
        drop(self.listener);
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, connections.shutdown()).await;
    }
}

async fn connect(
    socket: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    site: Arc<Site>,
    watcher: Watcher,
) {
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(IDLE));
    let socket = Box::pin(socket);
    match tls {
        None => converse(socket, peer, site, watcher).await,
        Some(tls) => {
            if let Ok(Ok(socket)) = tokio::time::timeout(IDLE, tls.accept(socket)).await {
                converse(socket, peer, site, watcher).await;
            }
        }
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    site: Arc<Site>,
    watcher: Watcher,
) {
    let service =
        hyper::service::service_fn(move |request| routes::answer(site.clone(), peer, request));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(BUFFER_BYTES);
    // A client that goes away is no fault of the server's.
    let _ = watcher
        .watch(http.serve_connection(TokioIo::new(socket), service))
        .await;
}
