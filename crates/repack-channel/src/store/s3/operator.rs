//! From the settings to opendal's client for one bucket.

use std::time::Duration;

use opendal::layers::{RetryEvent, RetryLayer, TimeoutLayer};
use opendal::{HttpTransporter, OperationContext, Operator};
use reqsign_core::ProvideCredentialChain;

use super::credentials::Credentials;
use super::settings::Settings;
use super::transport::Transport;
use super::uploads::Uploads;
use crate::error::{Error, Result};

/// Longer than the client's patience with a busy store, which it includes.
const TIMEOUT: Duration = Duration::from_secs(180);

impl From<opendal::Error> for Error {
    fn from(error: opendal::Error) -> Self {
        let mut cause = format!("S3 failed with {}: {}", error.kind(), error.message());
        if let Some(source) = std::error::Error::source(&error) {
            cause = format!("{cause}: {}", repack_http::describe(source));
        }
        Self::unusable(
            cause,
            "check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION and the AWS credentials",
        )
    }
}

/// The bucket and the prefix.
pub(super) fn split_place(place: &str) -> (&str, &str) {
    place.split_once('/').unwrap_or((place, ""))
}

/// `place` is `BUCKET/PREFIX`. The store itself is not asked yet.
pub(super) async fn connect(place: &str, uploads: Uploads) -> Result<Operator> {
    let settings = Settings::load()?;
    let client = repack_http::store_client().map_err(std::io::Error::other)?;
    let transport = HttpTransporter::new(Transport {
        client: client.build(),
        uploads,
    });
    let (bucket, prefix) = split_place(place);
    let mut service = opendal::services::S3::default()
        .disable_config_load()
        .bucket(bucket)
        .root(&format!("/{prefix}"))
        .region(&settings.region);
    if let Some(endpoint) = &settings.endpoint {
        service = service.endpoint(endpoint);
    }
    if settings.is_anonymous {
        service = service.skip_signature();
    } else {
        let credentials = Credentials::find(&settings, transport.clone()).await?;
        service =
            service.credential_provider_chain(ProvideCredentialChain::new().push(credentials));
    }
    let timeouts = TimeoutLayer::new()
        .with_timeout(TIMEOUT)
        .with_io_timeout(TIMEOUT);
    // For what the client cannot see: a body that is cut short, and S3's own codes under other statuses.
    let retries = RetryLayer::new()
        .with_notify(announce)
        .with_jitter()
        .with_min_delay(Duration::from_millis(200));
    Ok(Operator::new(service)?
        .with_context(OperationContext::new().with_http_transport(transport))
        .layer(timeouts)
        .layer(retries))
}

/// The error's own text may quote a signed request.
fn announce(event: RetryEvent) {
    let cause = format!("its {} failed; repack tries again", event.op);
    repack_http::announce_retry("the bucket", cause);
}
