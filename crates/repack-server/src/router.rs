//! From a request to its handler.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use headers::{ContentLength, HeaderMapExt};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode, header};
use hyper::body::Incoming;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use repack_remote::SERVER_HEADER;

use crate::access::{Access, Caller};
use crate::access_log::{Entry, client_address};
use crate::channel_name::ChannelName;
use crate::channel_request::{ChannelRequest, answer_for_proxy, with_slash};
use crate::hosted::{Channels, Served};
use crate::metrics::Metrics;
use crate::options::ServerOptions;
use crate::refusal::Refusal;
use crate::request_body::RequestBody;
use crate::route::Route;
use crate::tokens::Scope;
use crate::{download, pages};

static COMMON_HEADERS: [(HeaderName, HeaderValue); 2] = [
    (
        HeaderName::from_static(SERVER_HEADER),
        HeaderValue::from_static(env!("CARGO_PKG_VERSION")),
    ),
    // A page's address may hold a token, and its links lead to other hosts.
    (
        header::REFERRER_POLICY,
        HeaderValue::from_static("no-referrer"),
    ),
];

/// A request's path, which conda starts with `/t/TOKEN`.
struct Target<'a> {
    token: Option<&'a str>,
    /// What follows the token, still percent-encoded.
    path: &'a str,
    key: Cow<'a, str>,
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
        }
    }
}

/// What a request led to.
struct Handled<'a> {
    /// The named channel that it reached.
    channel: Option<&'a ChannelName>,
    /// The name of the token that admitted it.
    caller: Option<String>,
    outcome: Result<Response, Refusal>,
}

pub(crate) struct Router {
    pub channels: Channels<Served>,
    pub access: Arc<Access>,
    pub options: ServerOptions,
    pub metrics: Arc<Metrics>,
}

impl Router {
    pub async fn answer(&self, peer: SocketAddr, request: Request<Incoming>) -> Response {
        let request = RequestBody::wrap(request);
        let method = request.method().clone();
        let uri = request.uri().clone();
        let target = Target::parse(uri.path());
        let client = client_address(peer.ip(), request.headers(), &self.options.trusted_proxies);
        let is_for_browser = pages::is_for_browser(request.headers());
        let is_mamba = download::is_mamba(request.headers());
        let start = Instant::now();
        let Handled {
            channel,
            caller,
            outcome,
        } = self.handle(&target, request).await;
        let fault = match &outcome {
            Err(refusal) if refusal.status.is_server_error() => Some(refusal.cause.clone()),
            _ => None,
        };
        let mut response = match outcome {
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND && is_for_browser => {
                let depth = target.path.matches('/').count();
                pages::not_found(depth.saturating_sub(channel.is_some().into()))
            }
            // mamba 2.9 tries to decompress the text, and reports that in place of the status.
            Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED && is_mamba => {
                refusal.into_response().map(|_| Body::empty())
            }
            outcome => outcome.into_response(),
        };
        response.headers_mut().extend(COMMON_HEADERS.clone());
        let entry = Entry {
            time: Timestamp::now(),
            client,
            token: caller.as_deref(),
            method: method.as_str(),
            // A client may put its token anywhere in the path.
            path: format!("/{}", repack_http::redact(target.path)),
            status: response.status().as_u16(),
            bytes: response
                .headers()
                .typed_get()
                .map(|ContentLength(bytes)| bytes),
            seconds: start.elapsed().as_secs_f64(),
            error: fault.as_deref(),
        };
        self.metrics.count(channel, &entry);
        if self.options.log_requests || fault.is_some() {
            self.options.log.request(&entry);
        }
        response
    }

    async fn handle(&self, target: &Target<'_>, request: Request<RequestBody>) -> Handled<'_> {
        let needed = match *request.method() {
            Method::GET | Method::HEAD => Scope::Read,
            _ => Scope::Write,
        };
        if target.key == "health" && needed == Scope::Read {
            return Handled {
                channel: None,
                caller: None,
                outcome: Ok("ok\n".into_response()),
            };
        }
        let caller = match self
            .access
            .identify(request.headers(), target.token, needed)
            .await
        {
            Ok(caller) => caller,
            Err(refusal) => {
                return Handled {
                    channel: None,
                    caller: None,
                    outcome: Err(refusal),
                };
            }
        };
        if target.key == "metrics" && needed == Scope::Read {
            return Handled {
                channel: None,
                caller: caller.name(None).map(str::to_owned),
                outcome: Ok(self.metrics.shown_to(&caller)),
            };
        }
        let has_names = matches!(self.channels, Channels::Named(_));
        let route = Route::parse(
            request.method(),
            &target.key,
            request.uri().query().is_some(),
            has_names,
        );
        // To a token, a channel that it is not for does not exist.
        let found = self
            .channels
            .get(route.channel)
            .filter(|(name, _)| caller.sees(*name));
        let outcome = match found {
            Some((name, _))
                if needed == Scope::Write
                    && let Err(refusal) = caller.require_write(name) =>
            {
                Err(refusal)
            }
            Some((_, Served::Proxied(proxy, filter))) => {
                answer_for_proxy(proxy, filter.as_ref(), route.action, &request).await
            }
            Some((name, Served::Own(hosted))) => {
                let channel_request = ChannelRequest {
                    channels: &self.channels,
                    hosted,
                    name,
                    caller: &caller,
                    who: caller.name(name).unwrap_or_default(),
                    max_upload_bytes: self.options.max_upload_bytes,
                };
                channel_request.answer(route.action, request).await
            }
            None if target.key.is_empty() && needed == Scope::Read && has_names => {
                Ok(with_slash(&request).unwrap_or_else(|| self.list_of_channels(&caller)))
            }
            None => Err(Refusal::no_such_channel()),
        };
        Handled {
            channel: found.and_then(|(name, _)| name),
            caller: caller
                .name(found.and_then(|(name, _)| name))
                .map(str::to_owned),
            outcome,
        }
    }

    fn list_of_channels(&self, caller: &Caller) -> Response {
        let names = self.channels.all().into_iter().filter_map(|(name, _)| name);
        pages::list_of_channels(names.filter(|name| caller.sees(Some(name))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_a_token_and_a_key() {
        let cases = [
            ("/", None, ""),
            ("//noarch/x", None, "noarch/x"),
            ("/noarch/a-1%2B2-0.conda", None, "noarch/a-1+2-0.conda"),
            ("/t", None, "t"),
            ("/noarch/t/abc/x", None, "noarch/t/abc/x"),
            ("/t/abc/noarch/x", Some("abc"), "noarch/x"),
            ("/t/abc/", Some("abc"), ""),
            ("/t/abc", Some("abc"), ""),
        ];
        for (path, token, key) in cases {
            let target = Target::parse(path);
            assert_eq!(target.token, token, "{path}");
            assert_eq!(target.key, key, "{path}");
        }
    }
}
