//! Lets an HTTP client read `s3://` URLs, so that a bucket can supply dependencies and sources.

use std::collections::BTreeMap;
use std::time::Duration;

use opendal::Operator;
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT_ENCODING, AUTHORIZATION};
use reqwest::{Method, Request, Response, Url};
use reqwest_middleware::{Error, Middleware, Next};
use tokio::sync::Mutex;

use super::operator::connect;
use super::uploads::Uploads;
use crate::error::Result;

/// A URL is used at once, and credentials must outlive it. Some last only a quarter of an hour.
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(300);

/// Turns each `s3://BUCKET/KEY` request into a signed HTTP one.
#[derive(Default)]
pub struct S3Middleware {
    /// Kept, since finding credentials may run a program.
    buckets: Mutex<BTreeMap<String, Operator>>,
}

impl S3Middleware {
    async fn bucket(&self, name: &str) -> Result<Operator> {
        let mut buckets = self.buckets.lock().await;
        if !buckets.contains_key(name) {
            buckets.insert(name.to_owned(), connect(name, Uploads::default()).await?);
        }
        Ok(buckets[name].clone())
    }

    /// An HTTP URL that allows a HEAD, or else a GET, without credentials.
    async fn signed_url(&self, method: &Method, url: &Url) -> Result<String> {
        let bucket = self.bucket(url.host_str().unwrap_or_default()).await?;
        let key = percent_decode_str(url.path()).decode_utf8_lossy();
        let signed = if method == Method::HEAD {
            bucket.presign_stat(&key, SIGNATURE_LIFETIME).await?
        } else {
            bucket.presign_read(&key, SIGNATURE_LIFETIME).await?
        };
        Ok(signed.uri().to_string())
    }
}

#[async_trait::async_trait]
impl Middleware for S3Middleware {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        if request.url().scheme() == "s3" {
            let signed = self.signed_url(request.method(), request.url()).await;
            let signed = signed.map_err(Error::middleware)?;
            *request.url_mut() = signed.parse().map_err(Error::middleware)?;
            // The client then asks for no encoding.
            request.headers_mut().remove(ACCEPT_ENCODING);
            // A login for a host of the bucket's name is not meant for the store.
            request.headers_mut().remove(AUTHORIZATION);
        }
        next.run(request, extensions).await
    }
}
