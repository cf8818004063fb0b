//! Changing a channel through the server that hosts it.

use std::time::Duration;

use reqwest::{Method, StatusCode, header};
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};

use crate::error::{Error, Result, TAKEN_HINT};
use crate::names::YANKED;
use crate::package::{Outcome, Package};

/// For requests without a body.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REPLY_CHARS: usize = 1000;

/// A running `repack serve`.
pub struct Remote {
    /// Makes the requests. A reply comes only after the whole upload, so it must have no read time-out.
    pub client: ClientWithMiddleware,
    /// The channel's URL.
    pub url: String,
    /// Sent as a bearer token.
    pub token: Option<String>,
}

impl Remote {
    /// Uploads one package.
    pub async fn publish(&self, package: &Package, force: bool) -> Result<Outcome> {
        if !package.corrections.is_empty() {
            return Err(Error::unusable(
                "the lock file corrects its dependencies, which an upload cannot carry",
                "mirror to the folder or the bucket that the server reads",
            ));
        }
        let file = fs_err::File::open(&package.path)?;
        let size = file.metadata()?.len();
        let mut path = format!("{}?sha256={}", package.key, package.sha256());
        if force {
            path.push_str("&force=true");
        }
        // A server that refuses in the middle of a large upload looks like a broken connection, so ask first.
        let check = self.request(Method::PUT, &format!("{path}&check={size}"));
        if self.send(check.timeout(TIMEOUT)).await? == "unchanged" {
            return Ok(Outcome::Unchanged);
        }
        let upload = self
            .request(Method::PUT, &path)
            .header(header::CONTENT_LENGTH, size)
            .body(tokio::fs::File::from_std(file.into_file()));
        Ok(match self.send(upload).await?.as_str() {
            "unchanged" => Outcome::Unchanged,
            "replaced" => Outcome::Replaced,
            _ => Outcome::Added,
        })
    }

    /// Hides `[SUBDIR/]FILE` from solves, or shows it again. Returns its key.
    pub async fn set_yanked(&self, package: &str, yanked: bool) -> Result<String> {
        let method = if yanked { Method::PUT } else { Method::DELETE };
        let request = self.request(method, &format!("{package}{YANKED}"));
        self.send(request.timeout(TIMEOUT)).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/{path}", self.url.trim_end_matches('/'));
        let request = self.client.request(method, url);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// The text of the reply, if its status is a success.
    async fn send(&self, request: RequestBuilder) -> Result<String> {
        let reply = request.send().await.map_err(no_reply)?;
        let status = reply.status();
        let text = printable(&reply.text().await.map_err(no_reply)?);
        if status.is_success() {
            return Ok(text);
        }
        let first_line = text.lines().next().unwrap_or_default();
        let cause = format!("{} answered {status}: {first_line}", self.url);
        Err(Error::unusable(cause, remedy(status)))
    }
}

fn no_reply(error: impl std::error::Error) -> Error {
    Error::unusable(
        repack_http::describe(&error),
        "check the URL, and that the server is running",
    )
}

/// The URL may be that of any server, whose reply must not fill or control the terminal.
fn printable(reply: &str) -> String {
    reply
        .trim()
        .chars()
        .filter(|c| !c.is_control() || *c == '\n')
        .take(MAX_REPLY_CHARS)
        .collect()
}

fn remedy(status: StatusCode) -> &'static str {
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "set REPACK_TOKEN to a token from `repack token add NAME --scope write`"
        }
        StatusCode::CONFLICT => TAKEN_HINT,
        StatusCode::PAYLOAD_TOO_LARGE => "start the server with a larger --max-upload",
        _ => "check the package, and that the URL is that of a `repack serve`",
    }
}
