//! Lets an HTTP client read `s3://` URLs, so that a bucket can supply dependencies and sources.

use percent_encoding::percent_decode_str;
use reqwest::{Request, Response, Url};
use reqwest_middleware::{Error, Middleware, Next};

use super::s3::Bucket;

/// Turns each `s3://BUCKET/KEY` request into a signed HTTP one.
pub struct S3Middleware;

async fn signed_url(method: &reqwest::Method, url: &Url) -> Result<Url, Error> {
    let bucket = Bucket::open(url.host_str().unwrap_or_default()).map_err(Error::middleware)?;
    let key = percent_decode_str(url.path()).decode_utf8_lossy();
    let signed = bucket.presign(method, &key).await;
    let signed = signed.map_err(Error::middleware)?;
    signed.parse().map_err(Error::middleware)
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
            let signed = signed_url(request.method(), request.url()).await?;
            *request.url_mut() = signed;
        }
        next.run(request, extensions).await
    }
}
