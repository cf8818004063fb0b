//! Lets an HTTP client read `s3://` URLs, so that a bucket can supply dependencies and sources.

use std::time::Duration;

use reqwest::{Method, Request, Response};
use reqwest_middleware::{Error, Middleware, Next};

use super::Bucket;

const VALID_FOR: Duration = Duration::from_secs(900);

/// Turns each `s3://BUCKET/KEY` request into a signed HTTP one.
pub struct S3Middleware;

#[async_trait::async_trait]
impl Middleware for S3Middleware {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        if request.url().scheme() == "s3" {
            let operator = Bucket::open(request.url().host_str().unwrap_or_default())
                .map_err(Error::middleware)?
                .operator;
            let key = percent_encoding::percent_decode_str(request.url().path())
                .decode_utf8_lossy()
                .into_owned();
            let signed = match *request.method() {
                Method::HEAD => operator.presign_stat(&key, VALID_FOR).await,
                _ => operator.presign_read(&key, VALID_FOR).await,
            };
            let signed = signed.map_err(|error| Error::middleware(crate::Error::from(error)))?;
            *request.url_mut() = signed
                .uri()
                .to_string()
                .parse()
                .map_err(Error::middleware)?;
        }
        next.run(request, extensions).await
    }
}
