//! From a request to its handler, and the access log.

use std::borrow::Cow;
use std::net::SocketAddr;

use axum::response::{IntoResponse, Redirect, Response};
use http::{Method, Request, StatusCode, header};
use hyper::body::Incoming;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use repack_channel::names::{FRONT_PAGE, YANKED};
use repack_channel::{Channel, SERVER_HEADER};
use tokio::task::block_in_place;

use crate::access::Access;
use crate::index_cache::IndexCache;
use crate::options::ServerOptions;
use crate::publisher::Publisher;
use crate::refusal::Refusal;
use crate::tokens::Scope;
use crate::{download, upload};

const COMMON_HEADERS: [(&str, &str); 2] = [
    (SERVER_HEADER, env!("CARGO_PKG_VERSION")),
    // A page's address may hold a token, and its links lead to other hosts.
    ("referrer-policy", "no-referrer"),
];

/// A request's path, which conda starts with `/t/TOKEN`.
struct Target<'a> {
    token: Option<&'a str>,
    /// What follows the token, still percent-encoded.
    path: &'a str,
    key: Cow<'a, str>,
    /// The links of the front page are relative, so at `/t/TOKEN` they would lose the token.
    lacks_slash: bool,
}

impl<'a> Target<'a> {
    fn parse(whole: &'a str) -> Self {
        let (token, path) = match whole.strip_prefix("/t/") {
            Some(rest) => {
                let (token, path) = rest.split_once('/').unwrap_or((rest, ""));
                (Some(token), path)
            }
            None => (None, whole.trim_start_matches('/')),
        };
        Self {
            token,
            path,
            key: percent_decode_str(path).decode_utf8_lossy(),
            lacks_slash: token.is_some() && path.is_empty() && !whole.ends_with('/'),
        }
    }
}

/// What a request led to.
struct Handled {
    /// The name of the token that admitted it.
    caller: Option<String>,
    outcome: Result<Response, Refusal>,
}

pub(crate) struct Router {
    channel: Channel,
    pub access: Access,
    options: ServerOptions,
    cache: IndexCache,
    publisher: Publisher,
}

impl Router {
    pub fn new(channel: Channel, access: Access, options: ServerOptions) -> Self {
        Self {
            publisher: Publisher::start(&channel),
            channel,
            access,
            options,
            cache: IndexCache::default(),
        }
    }

    pub fn log(&self, line: &str) {
        (self.options.log)(line);
    }

    pub async fn answer(&self, peer: SocketAddr, request: Request<Incoming>) -> Response {
        let method = request.method().clone();
        let uri = request.uri().clone();
        let target = Target::parse(uri.path());
        let Handled { caller, outcome } = self.handle(&target, request).await;
        let fault = match &outcome {
            Err(refusal) if refusal.status.is_server_error() => format!(" {:?}", refusal.cause),
            _ => String::new(),
        };
        let response = (COMMON_HEADERS, outcome).into_response();
        if self.options.log_requests || !fault.is_empty() {
            self.log(&format!(
                "{now:.3} {peer} {caller} {method} /{path} {status} {length}{fault}",
                now = Timestamp::now(),
                peer = peer.ip(),
                caller = caller.as_deref().unwrap_or("-"),
                // A client may put its token anywhere in the path.
                path = repack_http::redact(target.path),
                status = response.status().as_u16(),
                length = content_length(&response).unwrap_or("-"),
            ));
        }
        response
    }

    async fn handle(&self, target: &Target<'_>, request: Request<Incoming>) -> Handled {
        let needed = match *request.method() {
            Method::GET | Method::HEAD => Scope::Read,
            _ => Scope::Write,
        };
        if target.key == "health" && needed == Scope::Read {
            return Handled {
                caller: None,
                outcome: Ok("ok\n".into_response()),
            };
        }
        match self.access.admit(request.headers(), target.token, needed) {
            Ok(caller) => Handled {
                caller,
                outcome: self.dispatch(target, request).await,
            },
            Err(refusal) => Handled {
                caller: None,
                outcome: Err(refusal),
            },
        }
    }

    async fn dispatch(
        &self,
        target: &Target<'_>,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        if target.lacks_slash {
            let location = format!("{}/", request.uri().path());
            return Ok(Redirect::temporary(&location).into_response());
        }
        let key = &*target.key;
        match (request.method(), key.strip_suffix(YANKED)) {
            (&Method::GET | &Method::HEAD, _) => {
                let key = if key.is_empty() { FRONT_PAGE } else { key };
                download::send(&self.channel, &self.cache, key, &request).await
            }
            (&Method::PUT, Some(package)) => self.set_yanked(package, true),
            (&Method::DELETE, Some(package)) => self.set_yanked(package, false),
            (&Method::PUT, None) => {
                let limit = self.options.max_upload_bytes;
                upload::receive(&self.channel, &self.publisher, limit, key, request).await
            }
            _ => Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "use GET, HEAD or PUT",
            )),
        }
    }

    fn set_yanked(&self, package: &str, yanked: bool) -> Result<Response, Refusal> {
        let key = block_in_place(|| self.channel.set_yanked(package, yanked))?;
        Ok(key.into_response())
    }
}

fn content_length(response: &Response) -> Option<&str> {
    let length = response.headers().get(header::CONTENT_LENGTH)?;
    length.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_a_token_and_a_key() {
        // The path, its token, its key, and whether it must be redirected.
        let cases = [
            ("/", None, "", false),
            ("//noarch/x", None, "noarch/x", false),
            (
                "/noarch/a-1%2B2-0.conda",
                None,
                "noarch/a-1+2-0.conda",
                false,
            ),
            ("/t", None, "t", false),
            ("/noarch/t/abc/x", None, "noarch/t/abc/x", false),
            ("/t/abc/noarch/x", Some("abc"), "noarch/x", false),
            ("/t/abc/", Some("abc"), "", false),
            ("/t/abc", Some("abc"), "", true),
        ];
        for (path, token, key, lacks_slash) in cases {
            let target = Target::parse(path);
            assert_eq!(target.token, token, "{path}");
            assert_eq!(target.key, key, "{path}");
            assert_eq!(target.lacks_slash, lacks_slash, "{path}");
        }
    }
}
