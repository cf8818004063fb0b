//! One HTTP download, hashed as it arrives, with resumption and bounded retries.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::{StatusCode, header};
use reqwest_middleware::ClientWithMiddleware;

use crate::Progress;
use crate::digest::{Expected, Hasher};

/// Attempts in a row that bring no new bytes.
const MAX_STALLS: u32 = 4;
const MAX_ATTEMPTS: u32 = 50;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

pub(crate) enum Failure {
    /// Trying again will not help.
    Refused(String),
    Passing(String, Option<Duration>),
    Disk(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

pub(crate) struct Download<'a> {
    pub client: &'a ClientWithMiddleware,
    pub url: &'a str,
    /// Kept on failure, so that a later run resumes.
    pub partial: &'a Path,
    pub expected: Expected<'a>,
    pub progress: Progress<'a>,
}

impl<'a> Download<'a> {
    pub async fn run(&self) -> Result<Hasher<'a>, Failure> {
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.partial)?;
        let mut hasher =
            tokio::task::block_in_place(|| Hasher::of_file(self.partial, self.expected))?;
        let (mut attempts, mut stalls, mut furthest) = (0, 0, hasher.length);
        loop {
            let (cause, wait) = match self.attempt(&mut file, &mut hasher).await {
                Err(Failure::Passing(cause, wait)) => (cause, wait),
                outcome => return outcome.map(|()| hasher),
            };
            attempts += 1;
            stalls = if hasher.length > furthest {
                0
            } else {
                stalls + 1
            };
            furthest = furthest.max(hasher.length);
            if stalls == MAX_STALLS || attempts == MAX_ATTEMPTS {
                return Err(Failure::Refused(format!(
                    "{cause} (gave up after {attempts} attempts)"
                )));
            }
            tokio::time::sleep(wait.map_or(Duration::from_millis(100 << stalls), |wait| {
                wait.min(MAX_RETRY_AFTER)
            }))
            .await;
        }
    }

    async fn attempt(
        &self,
        file: &mut fs_err::File,
        hasher: &mut Hasher<'a>,
    ) -> Result<(), Failure> {
        // Without a checksum, nothing would show that two parts belong to different files.
        if self.expected.is_empty() {
            file.set_len(0)?;
            *hasher = Hasher::new(self.expected);
        }
        let mut request = self.client.get(self.url);
        if hasher.length > 0 {
            request = request.header(header::RANGE, format!("bytes={}-", hasher.length));
        }
        let mut response = request.send().await.map_err(|error| {
            let cause = root_cause(&error);
            match error {
                reqwest_middleware::Error::Reqwest(error)
                    if error.is_connect() && error.is_timeout() =>
                {
                    Failure::Refused(format!(
                        "no connection within {} s",
                        repack_http::CONNECT_TIMEOUT.as_secs()
                    ))
                }
                // A server that has sent a part may only be restarting.
                reqwest_middleware::Error::Reqwest(error)
                    if error.is_request()
                        && (hasher.length > 0 || !error.is_connect())
                        && !error.is_timeout() =>
                {
                    Failure::Passing(cause, None)
                }
                _ => Failure::Refused(cause),
            }
        })?;
        let header_text = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let resumes = header_text(header::CONTENT_RANGE)
            .is_some_and(|range| range.starts_with(&format!("bytes {}-", hasher.length)));
        match response.status() {
            StatusCode::PARTIAL_CONTENT if resumes => {}
            // The server ignores Range, or disagrees about what we hold: start over.
            status @ (StatusCode::OK
            | StatusCode::PARTIAL_CONTENT
            | StatusCode::RANGE_NOT_SATISFIABLE) => {
                file.set_len(0)?;
                *hasher = Hasher::new(self.expected);
                if status != StatusCode::OK {
                    return Err(Failure::Passing(format!("HTTP {status}"), None));
                }
            }
            status if matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504) => {
                let wait = header_text(header::RETRY_AFTER)
                    .and_then(|seconds| seconds.parse().ok())
                    .map(Duration::from_secs);
                return Err(Failure::Passing(format!("HTTP {status}"), wait));
            }
            status => return Err(Failure::Refused(format!("HTTP {status}"))),
        }
        let whole = header_text(header::CONTENT_RANGE)
            .and_then(|range| range.rsplit('/').next()?.parse().ok());
        let total = whole.or(response.content_length().map(|rest| rest + hasher.length));
        let cut = |error: reqwest::Error| {
            Failure::Passing(
                format!("the download was cut short: {}", root_cause(&error)),
                None,
            )
        };
        while let Some(chunk) = response.chunk().await.map_err(cut)? {
            file.write_all(&chunk)?;
            hasher.write_all(&chunk)?;
            (self.progress)(hasher.length, total);
        }
        total
            .filter(|total| hasher.length < *total)
            .map_or(Ok(()), |_| {
                Err(Failure::Passing(
                    "the server sent only a part".into(),
                    Some(Duration::ZERO),
                ))
            })
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    let deepest = std::iter::successors(error.source(), |cause| cause.source()).last();
    repack_http::redact(&deepest.map_or_else(|| error.to_string(), ToString::to_string))
}
