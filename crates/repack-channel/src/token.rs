//! Offering a token to the servers that ask for it.

use http::Extensions;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, Response, StatusCode, Url};
use reqwest_middleware::{Middleware, Next, Result};

use crate::remote::SERVER_HEADER;

/// Repeats with a token the requests that a `repack serve` refuses. A channel to be read may be anyone's.
#[derive(Clone, Default)]
pub struct TokenMiddleware {
    pub token: Option<String>,
    /// The URLs that the user named. Only their servers get the token.
    pub named: Vec<String>,
}

impl TokenMiddleware {
    fn authorization_for(&self, url: &Url) -> Option<HeaderValue> {
        let mut named = self.named.iter().flat_map(|named| Url::parse(named));
        named.find(|named| named.origin() == url.origin())?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.token.as_ref()?)).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

#[async_trait::async_trait]
impl Middleware for TokenMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let Some((authorization, mut again)) = self
            .authorization_for(request.url())
            .zip(request.try_clone())
        else {
            return next.run(request, extensions).await;
        };
        let response = next.clone().run(request, extensions).await?;
        if response.status() != StatusCode::UNAUTHORIZED
            || !response.headers().contains_key(SERVER_HEADER)
        {
            return Ok(response);
        }
        again.headers_mut().insert(AUTHORIZATION, authorization);
        next.run(again, extensions).await
    }
}
