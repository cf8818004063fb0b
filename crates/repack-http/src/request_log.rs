//! A line in the log for each attempt at a request.

use std::time::Instant;

use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next};
use tracing::Level;

use crate::redact::public_url;

pub(crate) struct RequestLog;

#[async_trait::async_trait]
impl Middleware for RequestLog {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        if !tracing::enabled!(Level::DEBUG) {
            return next.run(request, extensions).await;
        }
        // No header is shown, and nothing of the query.
        let asked = format!(
            "{} {}",
            request.method(),
            public_url(request.url().as_str())
        );
        let start = Instant::now();
        let outcome = next.run(request, extensions).await;
        let answer = match &outcome {
            Ok(response) => response.status().to_string(),
            Err(_) => "no answer".into(),
        };
        tracing::debug!("{asked}: {answer} after {} ms", start.elapsed().as_millis());
        outcome
    }
}
