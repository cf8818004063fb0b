//! Changing a channel through the server that hosts it.

use std::time::Duration;

use reqwest::{Method, StatusCode, header};
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};

use crate::channel::{Outcome, Package};
use crate::error::{Error, Result};
use crate::names::YANKED;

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
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self
            .client
            .request(method, format!("{}/{path}", self.url.trim_end_matches('/')));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    async fn send(&self, request: RequestBuilder) -> Result<(StatusCode, String)> {
        let failed = |error: &dyn std::error::Error| {
            Error::unusable(
                repack_http::describe(error),
                "check the URL, and that the server is running",
            )
        };
        let reply = request.send().await.map_err(|error| failed(&error))?;
        let status = reply.status();
        let text: String = reply
            .text()
            .await
            .map_err(|error| failed(&error))?
            .trim()
            .chars()
            .filter(|c| !c.is_control() || *c == '\n')
            .take(1000)
            .collect();
        let remedy = match status {
            _ if status.is_success() => return Ok((status, text)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "set REPACK_TOKEN to a token from `repack token add NAME --scope write`"
            }
            StatusCode::CONFLICT => {
                "raise the build number; --force replaces it, and breaks lock files that name it"
            }
            StatusCode::PAYLOAD_TOO_LARGE => "start the server with a larger --max-upload",
            _ => "check the package, and that the URL is that of a `repack serve`",
        };
        Err(Error::unusable(
            format!(
                "{} answered {status}: {}",
                self.url,
                text.lines().next().unwrap_or_default()
            ),
            remedy,
        ))
    }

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
        let path = format!(
            "{}?sha256={}{}",
            package.key,
            package.sha256(),
            if force { "&force=true" } else { "" }
        );
        // A server that refuses in the middle of a large upload looks like a broken connection, so ask first.
        let ask = self
            .request(Method::PUT, &format!("{path}&check={size}"))
            .timeout(Duration::from_secs(300));
        if self.send(ask).await?.1 == "unchanged" {
            return Ok(Outcome::Unchanged);
        }
        let upload = self
            .request(Method::PUT, &path)
            .header(header::CONTENT_LENGTH, size)
            .body(tokio::fs::File::from_std(file.into_file()));
        Ok(match self.send(upload).await?.1.as_str() {
            "unchanged" => Outcome::Unchanged,
            "replaced" => Outcome::Replaced,
            _ => Outcome::Added,
        })
    }

    /// Hides `[SUBDIR/]FILE` from solves, or shows it again. Returns its key.
    pub async fn set_yanked(&self, package: &str, yanked: bool) -> Result<String> {
        let request = self.request(
            if yanked { Method::PUT } else { Method::DELETE },
            &format!("{package}{YANKED}"),
        );
        Ok(self
            .send(request.timeout(Duration::from_secs(300)))
            .await?
            .1)
    }
}
