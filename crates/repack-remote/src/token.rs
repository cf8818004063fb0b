//! Offering a token to the one server that it is for.

use std::sync::Arc;

use http::Extensions;
use repack_channel::{FILTERED_HEADER, UNFILTERED_HEADER};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode, Url};
use reqwest_middleware::{Error, Middleware, Next, Result};
use tokio::sync::OnceCell;

use crate::protocol::{PROBE_PATH, SERVER_HEADER};

#[derive(Debug, thiserror::Error)]
#[error(
    "both {0} and {1} ask for a token, so neither was sent REPACK_TOKEN; set REPACK_SERVER to the URL of the one that it is for"
)]
struct Ambiguous(String, String);

/// Repeats with a token the requests that a `repack serve` refuses. A channel to be read may be anyone's.
#[derive(Clone, Default)]
pub struct TokenMiddleware {
    token: Option<String>,
    /// The token is for the server of one of them, and is kept back if several ask for one.
    candidates: Vec<Url>,
    /// The origins of those that ask.
    asking: Arc<OnceCell<Vec<String>>>,
}

fn asks_for_token(response: &Response) -> bool {
    response.status() == StatusCode::UNAUTHORIZED && response.headers().contains_key(SERVER_HEADER)
}

fn withholds(response: &Response) -> bool {
    response.headers().contains_key(FILTERED_HEADER)
        || (response.status() == StatusCode::FORBIDDEN
            && response.headers().contains_key(SERVER_HEADER))
}

fn origin_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

impl TokenMiddleware {
    /// Those of `candidates` that are no URLs, or that have credentials of their own, are passed over.
    pub fn new(token: Option<String>, candidates: &[String]) -> Self {
        let bare = candidates
            .iter()
            .filter(|url| repack_http::redact(url) == **url);
        let urls = bare.filter_map(|url| Url::parse(url).ok());
        Self {
            token,
            candidates: urls
                .filter(|url| url.scheme().starts_with("http"))
                .collect(),
            asking: Arc::default(),
        }
    }

    fn authorization_for(&self, url: &Url) -> Option<HeaderValue> {
        self.candidates
            .iter()
            .find(|candidate| candidate.origin() == url.origin())?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.token.as_ref()?)).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    /// `first` is known to ask.
    async fn find_asking(&self, first: &Url, next: Next<'_>) -> Vec<String> {
        let mut asking = vec![origin_of(first)];
        for candidate in &self.candidates {
            if asking.contains(&origin_of(candidate)) {
                continue;
            }
            let mut probe = candidate.clone();
            probe.set_path(&format!(
                "{}/{PROBE_PATH}",
                candidate.path().trim_end_matches('/')
            ));
            let request = Request::new(Method::GET, probe);
            let reply = next.clone().run(request, &mut Extensions::new()).await;
            if reply.is_ok_and(|response| asks_for_token(&response)) {
                asking.push(origin_of(candidate));
            }
        }
        asking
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
        // With no credentials, or with a read token from ~/.netrc, a policy's server answers but hides packages.
        let is_partial = again.headers().contains_key(UNFILTERED_HEADER) && withholds(&response);
        if !asks_for_token(&response) && !is_partial {
            return Ok(response);
        }
        let asking = self
            .asking
            .get_or_init(|| self.find_asking(again.url(), next.clone()))
            .await;
        let own = origin_of(again.url());
        if let Some(other) = asking.iter().find(|origin| **origin != own) {
            return Err(Error::middleware(Ambiguous(own, other.clone())));
        }
        again.headers_mut().insert(AUTHORIZATION, authorization);
        let second = next.run(again, extensions).await?;
        // The token may be for another channel.
        let is_worse = response.status().is_success() && !second.status().is_success();
        Ok(if is_worse { response } else { second })
    }
}
