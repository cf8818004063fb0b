use std::time::Duration;

use rattler_networking::{AuthenticationMiddleware, OfflineMiddleware};
use reqwest_middleware::ClientBuilder;

/// Short, because a firewall that drops packets must not hold up the next alternative.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// A caching proxy may fetch a whole archive before it sends the first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(180);

/// The client could not be set up.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system's certificates or proxy settings are unusable.
    #[error("cannot set up HTTP; check SSL_CERT_FILE and the proxy variables")]
    Client(#[from] reqwest::Error),
    /// The stored credentials are unusable.
    #[error("cannot read the stored credentials; check RATTLER_AUTH_FILE and ~/.netrc")]
    Credentials(#[from] rattler_networking::authentication_storage::AuthenticationStorageError),
}

/// A client with the system's roots and proxies, and the credentials that pixi would use.
pub fn client(offline: bool) -> Result<ClientBuilder, Error> {
    let builder = finish(|| reqwest::Client::builder().read_timeout(READ_TIMEOUT))?;
    Ok(if offline {
        builder.with(OfflineMiddleware)
    } else {
        builder
    })
}

/// Like [`client`], without the read time-out, which would also run while a request is being sent.
pub fn upload_client() -> Result<ClientBuilder, Error> {
    finish(reqwest::Client::builder)
}

fn finish(start: fn() -> reqwest::ClientBuilder) -> Result<ClientBuilder, Error> {
    let builder = || {
        start()
            .user_agent(concat!("repack/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A checksum is of the file as stored, whatever Content-Encoding the server claims.
            .no_gzip()
            .no_deflate()
    };
    // A bare container has no roots, which must not stop work that needs no TLS.
    let inner = builder()
        .build()
        .or_else(|_| builder().tls_certs_only([]).build())?;
    Ok(ClientBuilder::new(inner).with(AuthenticationMiddleware::from_env_and_defaults()?))
}

/// An error and its causes on one line, without credentials.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    crate::redact(&text)
}
