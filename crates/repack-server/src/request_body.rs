//! A request's body, which is read to its end even if the request is refused.
//!
//! A client that is cut off while it still sends reports a broken pipe, and never sees the reason.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::{Request, header};
use hyper::body::{Body as _, Incoming};

/// After this, a refused client is cut off all the same.
const MAX_DISCARDING: Duration = Duration::from_secs(300);

pub(crate) struct RequestBody {
    /// `None` once it has ended.
    rest: Option<Incoming>,
    /// A client that sent `Expect: 100-continue` sends nothing until the body is read.
    is_being_sent: bool,
}

impl RequestBody {
    pub fn wrap(request: Request<Incoming>) -> Request<Self> {
        let is_being_sent = !request.headers().contains_key(header::EXPECT);
        request.map(|body| Self {
            rest: (!body.is_end_stream()).then_some(body),
            is_being_sent,
        })
    }
}

impl Stream for RequestBody {
    type Item = Result<Bytes, hyper::Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.is_being_sent = true;
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(rest).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            self.rest = None;
        }
        // Trailers count as no bytes.
        Poll::Ready(frame.map(|frame| Ok(frame?.into_data().unwrap_or_default())))
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take().filter(|_| self.is_being_sent) {
            let mut rest = Body::new(rest).into_data_stream();
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            tokio::spawn(tokio::time::timeout(MAX_DISCARDING, discard));
        }
    }
}

/// The last value of `name` in the request's query.
pub(crate) fn parameter(request: &Request<RequestBody>, name: &str) -> Option<String> {
    let pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    let (_, value) = pairs.filter(|(key, _)| key == name).last()?;
    Some(value.into_owned())
}
