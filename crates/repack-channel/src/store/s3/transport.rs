//! Sends opendal's requests through repack's client, with its retry policy and no content encoding.

use futures::TryStreamExt;
use http::{Method, Request, Response};
use opendal::{Buffer, Error, ErrorKind, HttpBody, HttpTransport};
use reqwest_middleware::ClientWithMiddleware;

use super::uploads::Uploads;

pub(super) struct Transport {
    pub client: ClientWithMiddleware,
    pub uploads: Uploads,
}

impl HttpTransport for Transport {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        let (head, body) = request.into_parts();
        let is_head = head.method == Method::HEAD;
        let is_put = head.method == Method::PUT;
        let mut request = self
            .client
            .request(head.method, head.uri.to_string())
            .headers(head.headers);
        if !body.is_empty() {
            request = request.body(body.to_bytes());
        }
        // The requests that start and abort an upload have other methods, and must get through.
        let reply = if is_put {
            let sent = self.uploads.unless_stopped(request.send()).await;
            sent.map_err(|error| failed(&error))?
        } else {
            request.send().await
        };
        // Not marked as temporary: the client has already tried again where that can help.
        let reply = reply.map_err(|error| failed(&error))?;
        let status = reply.status();
        let headers = reply.headers().clone();
        let length = reply.content_length().filter(|_| !is_head);
        let chunks = reply
            .bytes_stream()
            .try_filter(|chunk| std::future::ready(!chunk.is_empty()))
            .map_ok(Buffer::from)
            .map_err(|error| failed(&error).set_temporary());
        let mut response = Response::new(HttpBody::new(chunks, length));
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        response.extensions_mut().insert(head.uri);
        Ok(response)
    }
}

fn failed(error: &dyn std::error::Error) -> Error {
    Error::new(ErrorKind::Unexpected, repack_http::describe(error))
}
