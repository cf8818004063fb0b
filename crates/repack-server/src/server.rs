//! Accepting connections, and ending them gracefully.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use crate::access::{Access, Readers};
use crate::error::{Error, Result};
use crate::hosted::{Channels, Source};
use crate::options::{IDLE_TIMEOUT, ServerOptions};
use crate::router::Router;
use crate::tls::TlsFiles;

const SHUTDOWN_GRACE: Duration = Duration::from_secs(30);
/// Bounds what a connection holds in memory.
const BUFFER_BYTES: usize = 128 << 10;

/// A server that is listening.
pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Arc<Router>,
}

impl Server {
    /// Checks the options and starts listening.
    pub async fn bind(channels: &Channels<Source>, options: ServerOptions) -> Result<Self> {
        let address = options.listen;
        let access = Access::new(&options)?;
        let tls = options.tls.as_ref().map(TlsFiles::acceptor).transpose()?;
        let listener = TcpListener::bind(address)
            .await
            .map_err(|cause| Error::Listen { address, cause })?;
        Ok(Self {
            listener,
            tls,
            router: Arc::new(Router::new(channels.serve(&options)?, access, options)),
        })
    }

    /// The URL of its root.
    pub fn url(&self) -> Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.local_addr()?))
    }

    /// As the token file is now.
    pub async fn readers(&self) -> Result<Readers> {
        self.router.access.readers().await
    }

    /// Serves until `stop`, then lets running requests finish.
    ///
    /// Boxed, since an `async fn` is compiled in its caller's crate, which may not be optimized.
    pub fn run(self, stop: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        Box::pin(self.run_until(stop))
    }

    async fn run_until(self, stop: impl Future<Output = ()>) {
        let connections = GracefulShutdown::new();
        tokio::select! {
            () = self.accept_forever(&connections) => {}
            () = stop => {}
        }
        drop(self.listener);
        let _ = timeout(SHUTDOWN_GRACE, connections.shutdown()).await;
    }

    async fn accept_forever(&self, connections: &GracefulShutdown) {
        loop {
            match self.listener.accept().await {
                Ok((socket, peer)) => {
                    let connection = Connection {
                        peer,
                        router: self.router.clone(),
                        watcher: connections.watcher(),
                    };
                    tokio::spawn(connection.serve(socket, self.tls.clone()));
                }
                Err(error) => {
                    // Usually there are no file descriptors left, which passes.
                    let line = format!("cannot accept a connection: {error}");
                    self.router.options.log.warn(&line);
                    sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }
}

/// Its failures are not reported: a client that goes away is no fault of the server's.
struct Connection {
    peer: SocketAddr,
    router: Arc<Router>,
    watcher: Watcher,
}

impl Connection {
    async fn serve(self, socket: TcpStream, tls: Option<TlsAcceptor>) {
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(IDLE_TIMEOUT));
        let socket = Box::pin(socket);
        let Some(tls) = tls else {
            return self.serve_http(socket).await;
        };
        if let Ok(Ok(socket)) = timeout(IDLE_TIMEOUT, tls.accept(socket)).await {
            self.serve_http(socket).await;
        }
    }

    async fn serve_http(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = service_fn(move |request| {
            let router = self.router.clone();
            async move { Ok::<_, Infallible>(router.answer(self.peer, request).await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        let _ = self.watcher.watch(connection).await;
    }
}
