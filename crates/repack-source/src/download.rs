//! One HTTP download, hashed as it arrives, with resumption and bounded retries.

use std::io::{self, Write};
use std::path::Path;

use repack_http::{Backoff, GaveUp, MAX_DROPS, announce_retry};
use reqwest::{Response, StatusCode, header};
use reqwest_middleware::ClientWithMiddleware;

use crate::digest::{Expected, Hasher};
use crate::fetched::Progress;

const MAX_ATTEMPTS: u32 = 50;

pub(crate) enum Failure {
    /// Trying again will not help.
    Refused(String),
    GaveUp(GaveUp),
    /// The transfer ended early. The client itself repeats a request that fails before its body.
    Cut(String),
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
    /// Also gives the name that the server has for the file.
    pub async fn run(&self) -> Result<(Hasher<'a>, Option<String>), Failure> {
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.partial)?;
        let mut hasher =
            tokio::task::block_in_place(|| Hasher::of_file(self.partial, self.expected))?;
        let mut attempts = 0;
        let mut stalls = 0;
        let mut furthest = hasher.length;
        let mut backoff = Backoff::default();
        loop {
            let failure = match self.attempt(&mut file, &mut hasher).await {
                Ok(name) => return Ok((hasher, name)),
                Err(failure) => failure,
            };
            let Failure::Cut(cause) = failure else {
                return Err(failure);
            };
            attempts += 1;
            if hasher.length > furthest {
                furthest = hasher.length;
                stalls = 0;
                backoff = Backoff::default();
            } else {
                stalls += 1;
            }
            if stalls == MAX_DROPS || attempts == MAX_ATTEMPTS {
                return Err(Failure::Refused(format!(
                    "{cause} (gave up after {attempts} attempts)"
                )));
            }
            if stalls > 0 {
                backoff.after_drop(self.url).await;
            } else {
                announce_retry(self.url, "the download was cut; repack resumes it");
            }
        }
    }

    async fn attempt(
        &self,
        file: &mut fs_err::File,
        hasher: &mut Hasher<'a>,
    ) -> Result<Option<String>, Failure> {
        // Without a checksum, nothing would show that two parts belong to different files.
        if self.expected.is_empty() {
            self.start_over(file, hasher)?;
        }
        let mut response = self.request(hasher.length).await?;
        let range = header_text(&response, header::CONTENT_RANGE);
        let resumes =
            range.is_some_and(|range| range.starts_with(&format!("bytes {}-", hasher.length)));
        let whole_size = range.and_then(|range| range.rsplit('/').next()?.parse().ok());
        match response.status() {
            StatusCode::PARTIAL_CONTENT if resumes => {}
            // The server ignores Range.
            StatusCode::OK => self.start_over(file, hasher)?,
            // The server disagrees about what we hold.
            status @ (StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) => {
                self.start_over(file, hasher)?;
                return Err(Failure::Cut(format!("HTTP {status}")));
            }
            status => return Err(Failure::Refused(format!("HTTP {status}"))),
        }
        let total = whole_size.or(response.content_length().map(|rest| rest + hasher.length));
        let cut = |error: reqwest::Error| {
            Failure::Cut(format!(
                "the download was cut short: {}",
                root_cause(&error)
            ))
        };
        while let Some(chunk) = response.chunk().await.map_err(cut)? {
            file.write_all(&chunk)?;
            hasher.write_all(&chunk)?;
            (self.progress)(hasher.length, total);
        }
        if total.is_some_and(|total| hasher.length < total) {
            return Err(Failure::Cut("the server sent only a part".into()));
        }
        Ok(offered_name(&response))
    }

    /// Asks for the bytes from `offset` on.
    async fn request(&self, offset: u64) -> Result<Response, Failure> {
        let mut request = self.client.get(self.url);
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        request.send().await.map_err(|error| {
            if let Some(gave_up) = GaveUp::of(&error) {
                return Failure::GaveUp(gave_up);
            }
            let cause = root_cause(&error);
            match error {
                reqwest_middleware::Error::Reqwest(error) if error.is_connect() => {
                    if error.is_timeout() {
                        let seconds = repack_http::CONNECT_TIMEOUT.as_secs();
                        Failure::Refused(format!("no connection within {seconds} s"))
                    } else if offset > 0 {
                        // A server that has sent a part may only be restarting.
                        Failure::Cut(cause)
                    } else {
                        Failure::Refused(cause)
                    }
                }
                _ => Failure::Refused(cause),
            }
        })
    }

    fn start_over(&self, file: &fs_err::File, hasher: &mut Hasher<'a>) -> io::Result<()> {
        *hasher = Hasher::new(self.expected);
        file.set_len(0)
    }
}

/// Without any folder, which the server must not choose.
fn offered_name(response: &Response) -> Option<String> {
    let disposition =
        mailparse::parse_content_disposition(header_text(response, header::CONTENT_DISPOSITION)?);
    let name = Path::new(disposition.params.get("filename")?).file_name()?;
    Some(name.to_string_lossy().into_owned())
}

fn header_text(response: &Response, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn root_cause(error: &dyn std::error::Error) -> String {
    let deepest = std::iter::successors(error.source(), |cause| cause.source()).last();
    repack_http::redact(&deepest.map_or_else(|| error.to_string(), ToString::to_string))
}
