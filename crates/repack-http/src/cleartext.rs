//! Keeping credentials off connections that others can read.

use std::net::IpAddr;

use http::Extensions;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::AUTHORIZATION;
use reqwest::{Request, Response, Url};
use reqwest_middleware::{Middleware, Next};

use crate::redact::has_credentials;

/// A request was not sent.
#[derive(Debug, thiserror::Error)]
#[error(
    "credentials for {host} would cross the network unencrypted, so nothing was sent; use https, or pass --allow-insecure-host {host}"
)]
pub struct Cleartext {
    host: String,
}

/// Refuses plain HTTP that would take credentials to another machine. It must come after whatever adds them.
#[derive(Debug, Clone, Default)]
pub struct CleartextGuard {
    /// Each a `HOST` or `HOST:PORT` for which the user has accepted that.
    pub insecure_hosts: Vec<String>,
}

/// Whether one of `hosts`, each a `HOST` or `HOST:PORT`, is that of `url`.
pub(crate) fn is_among(url: &Url, hosts: &[String]) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    hosts
        .iter()
        .any(|named| named.eq_ignore_ascii_case(host) || named.eq_ignore_ascii_case(&with_port))
}

fn is_this_machine(host: Option<&str>) -> bool {
    let host = host.unwrap_or_default().trim_matches(['[', ']']);
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    host == "localhost" || host.parse().is_ok_and(is_own)
}

/// Even a request for this machine goes to the proxy, unless NO_PROXY says otherwise.
fn stays_on_this_machine(url: &Url) -> bool {
    let proxy = || Matcher::from_env().intercept(&url.origin().ascii_serialization().parse().ok()?);
    is_this_machine(url.host_str())
        && proxy().is_none_or(|proxy| is_this_machine(proxy.uri().host()))
}

impl CleartextGuard {
    /// For a URL that another program is to fetch.
    pub fn check(&self, url: &str) -> Result<(), Cleartext> {
        match Url::parse(url) {
            Ok(url) if has_credentials(&url) => self.check_way_to(&url),
            _ => Ok(()),
        }
    }

    fn check_way_to(&self, url: &Url) -> Result<(), Cleartext> {
        if url.scheme() != "http"
            || is_among(url, &self.insecure_hosts)
            || stays_on_this_machine(url)
        {
            return Ok(());
        }
        let host = url.host_str().unwrap_or_default().to_owned();
        Err(Cleartext { host })
    }
}

#[async_trait::async_trait]
impl Middleware for CleartextGuard {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        if request.headers().contains_key(AUTHORIZATION) || has_credentials(request.url()) {
            self.check_way_to(request.url())
                .map_err(reqwest_middleware::Error::middleware)?;
        }
        next.run(request, extensions).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_on_their_way_to_an_unnamed_host_are_stopped() {
        let guard = CleartextGuard {
            insecure_hosts: vec!["Named.example".into(), "port.example:8000".into()],
        };
        for (url, is_allowed) in [
            ("http://a.example/linux-64/repodata.json", true),
            ("http://a.example/t/topic/12", true),
            ("https://user:secret@a.example/", true),
            ("http://user:secret@named.example:81/", true),
            ("http://user:secret@port.example:8000/", true),
            ("http://user:secret@port.example/", false),
            ("http://secret@a.example/", false),
            ("http://a.example/t/secret/linux-64/repodata.json", false),
            ("http://a.example/file?access_token=secret", false),
            ("http://user:secret@127.0.0.1.example/", false),
        ] {
            assert_eq!(guard.check(url).is_ok(), is_allowed, "{url}");
        }
    }
}
