use std::sync::Arc;
use std::time::Duration;

use rattler_networking::{AuthenticationMiddleware, OfflineMiddleware};
use reqwest::Url;
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest_middleware::ClientBuilder;

use crate::error::Error;
use crate::file_body::FileBodyMiddleware;
use crate::index_access::{IndexAccess, TrustedHosts};
use crate::request_log::RequestLog;
use crate::retry::RetryMiddleware;

/// Short, because a firewall that drops packets must not hold up the next alternative.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// A caching proxy may fetch a whole archive before it sends the first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(180);

/// A client with the system's roots and proxies, the retry policy, and the credentials that pixi would use.
pub fn client(offline: bool) -> Result<ClientBuilder, Error> {
    index_client(offline, &IndexAccess::default())
}

/// Like [`client`], with pip's settings.
pub fn index_client(offline: bool, access: &IndexAccess) -> Result<ClientBuilder, Error> {
    let adjust = |builder: reqwest::ClientBuilder| access.apply(builder.read_timeout(READ_TIMEOUT));
    let mut builder = retrying(adjust)?.with(AuthenticationMiddleware::from_env_and_defaults()?);
    if offline {
        builder = builder.with(OfflineMiddleware);
    } else if !access.trusted_hosts.is_empty() {
        builder = builder.with(TrustedHosts {
            access: access.clone(),
            unchecked: adjust(common_settings())?
                .tls_danger_accept_invalid_certs(true)
                .build()?,
        });
    }
    Ok(builder)
}

/// Like [`client`], for requests that change a server. It can send a [`crate::FileBody`].
///
/// It has no read time-out, which would also run while a request is being sent. It follows no redirect, after
/// which the success of another page would pass for that of the request.
pub fn upload_client() -> Result<ClientBuilder, Error> {
    Ok(retrying(|builder| Ok(builder.redirect(Policy::none())))?
        .with(AuthenticationMiddleware::from_env_and_defaults()?)
        .with(FileBodyMiddleware))
}

/// For an object store, whose library signs the requests and times them out.
pub fn store_client() -> Result<ClientBuilder, Error> {
    retrying(Ok)
}

/// For a caching proxy. It makes one attempt, since its cache or its client's retry is the better answer to a failure.
///
/// A redirect to a URL that `may_follow` refuses is handed back as the response.
pub fn proxy_client(
    may_follow: Arc<dyn Fn(&Url) -> bool + Send + Sync>,
) -> Result<ClientBuilder, Error> {
    let inner = build(|builder| {
        let may_follow = may_follow.clone();
        let policy = Policy::custom(move |attempt| match may_follow(attempt.url()) {
            true => Policy::default().redirect(attempt),
            false => attempt.stop(),
        });
        Ok(builder.read_timeout(READ_TIMEOUT).redirect(policy))
    })?;
    Ok(ClientBuilder::new(inner)
        .with(RequestLog)
        .with(AuthenticationMiddleware::from_env_and_defaults()?))
}

fn common_settings() -> reqwest::ClientBuilder {
    // A checksum is of the file as stored, and a server that compresses leaves out the length.
    let unencoded = [(ACCEPT_ENCODING, HeaderValue::from_static("identity"))];
    reqwest::Client::builder()
        .user_agent(concat!("repack/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A URL may hold a token, which is not for the host that it redirects to.
        .referer(false)
        .default_headers(HeaderMap::from_iter(unencoded))
        .no_gzip()
        .no_deflate()
}

fn retrying(
    adjust: impl Fn(reqwest::ClientBuilder) -> Result<reqwest::ClientBuilder, Error>,
) -> Result<ClientBuilder, Error> {
    Ok(ClientBuilder::new(build(adjust)?)
        .with(RetryMiddleware::default())
        .with(RequestLog))
}

fn build(
    adjust: impl Fn(reqwest::ClientBuilder) -> Result<reqwest::ClientBuilder, Error>,
) -> Result<reqwest::Client, Error> {
    match adjust(common_settings())?.build() {
        Ok(client) => Ok(client),
        // A bare container has no roots, which must not stop work that needs no TLS.
        Err(_) => Ok(adjust(common_settings())?.tls_certs_only([]).build()?),
    }
}
