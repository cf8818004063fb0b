//! From a request to its handler, and the access log.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::{Method, Request, StatusCode, header};
use hyper::body::Incoming;
use repack_error::{Hint, with_hint};

use super::{Site, access, download, upload};
use crate::error::Error;
use crate::names::{FRONT_PAGE, YANKED};
use crate::tokens::Scope;

/// Why a request gets no more than a status and a line of text.
pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, text: &str) -> Self {
        Self(status, text.to_owned())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::BadPackage { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Taken(_) => StatusCode::CONFLICT,
            Error::Absent(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, with_hint(&error, error.hint()))
    }
}

pub(super) async fn answer(
    site: Arc<Site>,
    peer: SocketAddr,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let (path_token, path) = match uri.path().strip_prefix("/t/") {
        Some(rest) => rest
            .split_once('/')
            .map_or((Some(rest), ""), |(token, path)| (Some(token), path)),
        None => (None, uri.path().trim_start_matches('/')),
    };
    let key = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let scope = if method == Method::GET || method == Method::HEAD {
        Scope::Read
    } else {
        Scope::Write
    };
    let mut caller = None;
    let outcome = async {
        if key == "health" && scope == Scope::Read {
            return Ok("ok\n".into_response());
        }
        caller = access::admit(&site.options, request.headers(), path_token, scope)?;
        // The page's links are relative, and must keep the token.
        if path_token.is_some() && path.is_empty() && !uri.path().ends_with('/') {
            return Ok(
                axum::response::Redirect::temporary(&format!("{}/", uri.path())).into_response(),
            );
        }
        match (&method, key.strip_suffix(YANKED)) {
            (&Method::GET | &Method::HEAD, _) => {
                download::send(
                    &site,
                    if key.is_empty() { FRONT_PAGE } else { &key },
                    &request,
                )
                .await
            }
            (&Method::PUT | &Method::DELETE, Some(package)) => {
                Ok(tokio::task::block_in_place(|| {
                    site.channel.set_yanked(package, method == Method::PUT)
                })?
                .into_response())
            }
            (&Method::PUT, None) => upload::receive(&site, &key, request).await,
            _ => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "use GET, HEAD or PUT",
            )),
        }
    };
    let (response, fault) = match outcome.await {
        Ok(response) => (response, String::new()),
        // The cause may name the server's folders or bucket.
        Err(Refusal(status, cause)) if status.is_server_error() => (
            (status, "the server failed; its log has the cause\n").into_response(),
            format!(" {cause:?}"),
        ),
        Err(Refusal(status @ StatusCode::UNAUTHORIZED, cause)) => (
            (
                status,
                [(header::WWW_AUTHENTICATE, "Basic realm=\"repack\"")],
                cause + "\n",
            )
                .into_response(),
            String::new(),
        ),
        Err(Refusal(status, cause)) => ((status, cause + "\n").into_response(), String::new()),
    };
    let length = response
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok())
        .unwrap_or("-");
    // A client may put its token anywhere in the path.
    let shown = repack_http::redact(path);
    let (now, caller, status) = (
        jiff::Timestamp::now(),
        caller.as_deref().unwrap_or("-"),
        response.status().as_u16(),
    );
    if site.options.log_requests || !fault.is_empty() {
        (site.options.log)(&format!(
            "{now:.3} {} {caller} {method} /{shown} {status} {length}{fault}",
            peer.ip()
        ));
    }
    Ok(response)
}
