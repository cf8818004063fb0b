//! One client's connection. Its failures are not reported: a client that goes away is no fault of the server's.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;

use crate::connections::{Busy, Registration};
use crate::options::IDLE_TIMEOUT;
use crate::site::Site;

/// Bounds what a connection holds in memory.
const BUFFER_BYTES: usize = 128 << 10;
/// For the end of a reply that is still in that buffer when its connection gives way.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub peer: SocketAddr,
    pub site: Arc<Site>,
    pub registration: Registration,
    /// Changes when the server stops, which then waits for this to be dropped.
    pub stopping: watch::Receiver<()>,
}

impl Connection {
    pub async fn serve(mut self, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(IDLE_TIMEOUT));
        let socket = Box::pin(socket);
        let Some(tls) = self.site.tls() else {
            return self.serve_http(socket).await;
        };
        let handshake = tokio::select! {
            handshake = timeout(IDLE_TIMEOUT, tls.accept(socket)) => handshake,
            () = self.registration.activity.must_give_way() => return,
            _ = self.stopping.changed() => return,
        };
        if let Ok(Ok(socket)) = handshake {
            self.serve_http(socket).await;
        }
    }

    async fn serve_http(mut self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (activity, site, peer) = (&self.registration.activity, &self.site, self.peer);
        let service = service_fn(|request| {
            let (busy, router) = (activity.busy(), site.router());
            async move {
                let response = router.answer(peer, request).await;
                Ok::<_, Infallible>(response.map(|body| ResponseBody { body, _busy: busy }))
            }
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(socket), service)
        );
        let is_stopping = tokio::select! {
            biased;
            _ = &mut connection => return,
            () = activity.must_give_way() => false,
            _ = self.stopping.changed() => true,
        };
        if !activity.has_been_busy() {
            return;
        }
        connection.as_mut().graceful_shutdown();
        // That waits for a request whose head never ends, too.
        let has_ended = timeout(LINGER, &mut connection).await.is_ok();
        if !has_ended && (is_stopping || activity.is_busy()) {
            let _ = connection.await;
        }
    }
}

/// A reply's body, which keeps its connection busy.
struct ResponseBody {
    body: Body,
    _busy: Busy,
}

impl hyper::body::Body for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
