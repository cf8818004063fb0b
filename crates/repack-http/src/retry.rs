//! The one retry policy. reqwest-retry reads no `Retry-After`, and cannot tell a busy server from a dead one.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Request, Response, StatusCode, Url};
use reqwest_middleware::{Error, Middleware, Next};

use crate::redact::public_url;

/// How long a server may keep answering with a temporary failure.
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// Connections that may end without an answer. Few, since some firewalls block in that way.
pub const MAX_DROPS: u32 = 4;

/// Warns once for each server, since a hundred requests may be waiting for it. `place` may be a URL with credentials.
pub fn announce_retry(place: &str, cause: impl fmt::Display) {
    static ANNOUNCED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let place = public_url(place);
    let server = match Url::parse(&place) {
        Ok(url) if url.has_host() => url.authority().to_owned(),
        _ => place.clone(),
    };
    let mut announced = ANNOUNCED.lock().unwrap_or_else(PoisonError::into_inner);
    if announced.insert(server) {
        tracing::warn!("{place}: {cause}");
    } else {
        tracing::debug!("{place}: {cause}");
    }
}

/// Whether the same request may succeed later.
pub fn is_temporary(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

/// The status that follows `words` in what a helper program printed.
pub fn status_after(words: &str, text: &str) -> Option<StatusCode> {
    let (_, rest) = text.split_once(words)?;
    rest.get(..3)?.parse().ok()
}

/// A server kept answering with a temporary failure.
#[derive(Debug, Clone, Copy)]
pub struct GaveUp {
    pub status: StatusCode,
    /// What `Retry-After` said last.
    pub asked: Option<Duration>,
}

impl GaveUp {
    /// Whether the server is there and has no time. Any other failure may be a proxy's that cannot reach it.
    pub fn is_busy(&self) -> bool {
        matches!(self.status.as_u16(), 429 | 503) || self.asked.is_some()
    }

    /// The one that `error` is, if any.
    pub fn of(error: &Error) -> Option<Self> {
        match error {
            Error::Middleware(error) => error.downcast_ref().copied(),
            Error::Reqwest(_) => None,
        }
    }
}

impl fmt::Display for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_busy() { "busy" } else { "failing" };
        let patience = PATIENCE.as_secs();
        write!(f, "the server is {state} (HTTP {})", self.status)?;
        match self.asked {
            Some(asked) if asked > PATIENCE => write!(
                f,
                " and asks for a wait of {} s, which is over the limit of {patience} s",
                asked.as_secs()
            ),
            _ => write!(f, " and did not recover within {patience} s"),
        }
    }
}

impl std::error::Error for GaveUp {}

/// The growing pauses between the attempts at one thing.
#[derive(Debug, Default)]
pub struct Backoff {
    first_failure: Option<Instant>,
    pauses: u32,
}

impl Backoff {
    /// Waits before the next attempt at `place`, for at least the time that it asked for. False if patience has ended.
    pub async fn after_failure(&mut self, place: &str, failure: GaveUp) -> bool {
        let cause = format!(
            "HTTP {}; repack tries again for up to {} s",
            failure.status,
            PATIENCE.as_secs()
        );
        self.wait(place, &cause, failure.asked).await
    }

    /// Likewise, for a connection that ended without the whole answer.
    pub async fn after_drop(&mut self, place: &str) -> bool {
        self.wait(
            place,
            "the connection ended early; repack tries again",
            None,
        )
        .await
    }

    async fn wait(&mut self, place: &str, cause: &str, asked: Option<Duration>) -> bool {
        let Some(pause) = self.next_pause(asked, Instant::now()) else {
            return false;
        };
        announce_retry(place, cause);
        // So that clients which failed together do not return together.
        let jitter = pause.min(LONGEST_PAUSE).mul_f64(fastrand::f64() / 4.0);
        tokio::time::sleep(pause + jitter).await;
        true
    }

    fn next_pause(&mut self, asked: Option<Duration>, now: Instant) -> Option<Duration> {
        let waited = now - *self.first_failure.get_or_insert(now);
        let asked = asked.unwrap_or_default();
        if waited >= PATIENCE || asked > PATIENCE {
            return None;
        }
        let own = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.pauses));
        self.pauses += 1;
        Some(own.min(LONGEST_PAUSE).max(asked))
    }
}

/// `Retry-After` is seconds or a date. A date counts from the server's own, since the two clocks may differ.
fn asked_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    if let Ok(seconds) = text(RETRY_AFTER)?.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let wait = date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or(now));
    Some(wait.unwrap_or_default())
}

/// A refused connection and a time-out are no drops: trying again would only hold up the next origin.
fn is_drop(error: &Error) -> bool {
    matches!(error, Error::Reqwest(error) if error.is_request() && !error.is_connect() && !error.is_timeout())
}

/// Repeats a request until it gets an answer that is no temporary failure, or fails with [`GaveUp`].
#[derive(Default)]
pub(crate) struct RetryMiddleware {
    /// When patience with each server last ended, so that a hundred requests do not take a minute each.
    given_up: Mutex<HashMap<String, Instant>>,
}

impl RetryMiddleware {
    fn has_just_given_up_on(&self, server: &str) -> bool {
        let given_up = self.given_up.lock().unwrap_or_else(PoisonError::into_inner);
        let when = given_up.get(server);
        when.is_some_and(|when| when.elapsed() < PATIENCE)
    }

    fn give_up_on(&self, server: &str) {
        let mut given_up = self.given_up.lock().unwrap_or_else(PoisonError::into_inner);
        given_up.insert(server.to_owned(), Instant::now());
    }
}

#[async_trait::async_trait]
impl Middleware for RetryMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let server = request.url().authority().to_owned();
        let mut backoff = Backoff::default();
        let mut drops = 0;
        // A request whose body is a stream has no copy, and is sent once.
        while let Some(copy) = request.try_clone() {
            let failure = match next.clone().run(copy, extensions).await {
                Ok(response) if is_temporary(response.status()) => GaveUp {
                    status: response.status(),
                    asked: asked_wait(response.headers(), SystemTime::now()),
                },
                Err(error) if is_drop(&error) => {
                    drops += 1;
                    if drops == MAX_DROPS || !backoff.after_drop(request.url().as_str()).await {
                        return Err(error);
                    }
                    continue;
                }
                outcome => return outcome,
            };
            if self.has_just_given_up_on(&server) {
                return Err(Error::middleware(failure));
            }
            if !backoff.after_failure(request.url().as_str(), failure).await {
                self.give_up_on(&server);
                return Err(Error::middleware(failure));
            }
        }
        next.run(request, extensions).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every pause, in milliseconds, with a server that always asks for the same wait.
    fn pauses(asked_seconds: Option<u64>) -> Vec<u128> {
        let mut backoff = Backoff::default();
        let mut now = Instant::now();
        let mut pauses = Vec::new();
        while let Some(pause) = backoff.next_pause(asked_seconds.map(Duration::from_secs), now) {
            now += pause;
            pauses.push(pause.as_millis());
        }
        pauses
    }

    #[test]
    fn pauses_grow_and_end_after_a_minute() {
        let own = [[200, 400, 800, 1600, 3200, 6400], [8000; 6]].concat();
        let cases = [
            (None, own.clone()),
            (Some(0), own),
            (Some(25), vec![25_000; 3]),
            (Some(60), vec![60_000]),
            (Some(61), vec![]),
            (Some(u64::MAX), vec![]),
        ];
        for (asked, expected) in cases {
            assert_eq!(pauses(asked), expected, "{asked:?}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Tue, 01 Jan 2030 12:00:00 GMT").unwrap();
        let slow_clock = Some("Tue, 01 Jan 2030 11:00:00 GMT");
        let cases = [
            ("7", None, Some(7)),
            ("Tue, 01 Jan 2030 12:00:04 GMT", None, Some(4)),
            ("Tuesday, 01-Jan-30 12:00:04 GMT", None, Some(4)),
            ("Tue Jan  1 12:00:04 2030", None, Some(4)),
            ("Tue, 01 Jan 2030 11:00:04 GMT", slow_clock, Some(4)),
            ("Tue, 01 Jan 2030 11:00:04 GMT", None, Some(0)),
            ("-1", None, None),
            ("soon", None, None),
        ];
        for (retry_after, date, expected) in cases {
            let mut headers = HeaderMap::new();
            headers.insert(RETRY_AFTER, retry_after.parse().unwrap());
            if let Some(date) = date {
                headers.insert(DATE, date.parse().unwrap());
            }
            let seconds = asked_wait(&headers, now).map(|wait| wait.as_secs());
            assert_eq!(seconds, expected, "{retry_after}");
        }
    }
}
