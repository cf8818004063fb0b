//! Changing a channel through the server that hosts it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use repack_channel::names::{
    ATTEST, CORRECTIONS, EMPTY_TRASH, PROMOTE, REMOVE, RESTORE, YANKED, file_name, is_package_key,
};
use repack_channel::{
    Attested, Error, Outcome, Package, Planned, Restored, Result, TAKEN_HINT, Trashed,
};
use repack_http::FileBody;
use reqwest::{Method, Response, StatusCode, header};
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::protocol::{
    EmptyTrashRequest, MAX_JSON_BYTES, PROBE_PATH, PromoteRequest, RULE_HEADER, RestoreRequest,
    SERVER_HEADER,
};

/// For requests without a body.
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REPLY_BYTES: usize = 4096;
/// Few enough for one request.
const ATTESTED_AT_ONCE: usize = 5000;
const MAX_REPLY_CHARS: usize = 1000;
const NOT_REPACK_HINT: &str = "give the URL of a `repack serve`; for another web server, use the folder or the bucket that it reads";

/// A running `repack serve`.
pub struct Remote {
    client: ClientWithMiddleware,
    url: String,
    token: Option<String>,
    identified: OnceCell<()>,
}

struct Reply {
    status: StatusCode,
    names_repack: bool,
    is_by_policy: bool,
    /// Only its start.
    body: Vec<u8>,
}

impl Remote {
    /// `client` is a [`repack_http::upload_client`], and `url` the channel's. `token` is sent as a bearer token.
    pub fn new(client: ClientWithMiddleware, url: String, token: Option<String>) -> Self {
        Self {
            client,
            url,
            token,
            identified: OnceCell::new(),
        }
    }

    /// Uploads one package. Succeeds only if the server then lists it with its sha256.
    pub async fn publish(&self, package: &Package, force: bool) -> Result<Outcome> {
        self.identified.get_or_try_init(|| self.identify()).await?;
        let size = fs_err::metadata(&package.path)?.len();
        let mut path = format!("{}?sha256={}", package.key, package.sha256());
        if force {
            path.push_str("&force=true");
        }
        // A server that refuses in the middle of a large upload looks like a broken connection, so ask first.
        let is_listed = self.lists(&path, size).await?;
        self.correct(package).await?;
        if is_listed {
            let attested = package.attestations().map(|attestations| Attested {
                key: package.key.clone(),
                sha256: package.sha256().to_owned(),
                attestations: attestations.clone(),
            });
            self.attest(attested.as_slice()).await?;
            return Ok(Outcome::Unchanged);
        }
        // In one request, so that a policy which requires a signature sees it.
        let trailer = package
            .attestations()
            .map_or(Vec::new(), |attestations| attestations.as_bytes().to_vec());
        let upload = self
            .request(
                Method::PUT,
                &format!("{path}&attestations={}", trailer.len()),
            )
            .with_extension(FileBody {
                path: package.path.clone(),
                trailer,
            });
        let outcome = match self.text_of(upload).await?.as_str() {
            "added" => Outcome::Added,
            "unchanged" => Outcome::Unchanged,
            "replaced" => Outcome::Replaced,
            _ => return Err(self.unconfirmed("the upload")),
        };
        if outcome == Outcome::Replaced {
            // The name's corrections went with the old bytes, so make sure of the new ones.
            self.correct(package).await?;
        }
        if !self.lists(&path, size).await? {
            return Err(self.unconfirmed("the package's sha256"));
        }
        Ok(outcome)
    }

    /// Like [`repack_channel::Channel::attest`].
    pub async fn attest(&self, packages: &[Attested]) -> Result<()> {
        for packages in packages.chunks(ATTESTED_AT_ONCE) {
            let count: usize = self.exchange(Method::POST, ATTEST, &packages).await?;
            if count != packages.len() {
                return Err(self.unconfirmed("the signatures"));
            }
        }
        Ok(())
    }

    async fn correct(&self, package: &Package) -> Result<()> {
        if package.patch.is_empty() {
            return Ok(());
        }
        let path = format!("{}{CORRECTIONS}?sha256={}", package.key, package.sha256());
        let corrected: String = self.exchange(Method::PUT, &path, &package.patch).await?;
        if corrected != package.key {
            return Err(self.unconfirmed("the corrections"));
        }
        Ok(())
    }

    /// Hides `[SUBDIR/]FILE` from solves, or shows it again. Returns its key.
    pub async fn set_yanked(&self, package: &str, yanked: bool) -> Result<String> {
        self.identified.get_or_try_init(|| self.identify()).await?;
        let method = if yanked { Method::PUT } else { Method::DELETE };
        let request = self.request(method, &format!("{package}{YANKED}"));
        let key = self.text_of(request.timeout(TIMEOUT)).await?;
        if !is_package_key(&key) || file_name(&key) != file_name(package) {
            return Err(self.unconfirmed("the change"));
        }
        Ok(key)
    }

    /// Like [`repack_channel::Channel::remove`].
    pub async fn remove(
        &self,
        packages: &[String],
        planned_on: Option<&str>,
    ) -> Result<Vec<String>> {
        let query = planned_on.map(|fingerprint| format!("?planned_on={fingerprint}"));
        let path = format!("{REMOVE}{}", query.unwrap_or_default());
        let keys: Vec<String> = self.exchange(Method::POST, &path, &packages).await?;
        let removed = BTreeSet::from_iter(keys.iter().map(|key| file_name(key)));
        if !packages
            .iter()
            .all(|package| removed.contains(file_name(package)))
        {
            return Err(self.unconfirmed("the change"));
        }
        Ok(keys)
    }

    /// Like [`repack_channel::Channel::restore`].
    pub async fn restore(&self, packages: &[String], force: bool) -> Result<Vec<Restored>> {
        let request = RestoreRequest {
            packages: packages.to_vec(),
            force,
        };
        self.exchange(Method::POST, RESTORE, &request).await
    }

    /// Like [`repack_channel::Channel::empty_trash`].
    pub async fn empty_trash(&self, before: Option<Timestamp>) -> Result<Vec<Trashed>> {
        self.exchange(Method::POST, EMPTY_TRASH, &EmptyTrashRequest { before })
            .await
    }

    /// Has the server copy the packages by itself. `None` unless the channel at the URL `source` is one of its own.
    pub async fn promote_within(
        &self,
        source: &str,
        packages: &[Planned],
        force: bool,
    ) -> Result<Option<Vec<Outcome>>> {
        let Some(from) = sibling_name(&self.url, source) else {
            return Ok(None);
        };
        let request = PromoteRequest {
            from,
            packages: packages.to_vec(),
            force,
        };
        let reply = self.send_json(Method::POST, PROMOTE, &request).await?;
        // A proxy has the source elsewhere, or the server is of an earlier release.
        if [StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED].contains(&reply.status) {
            return Ok(None);
        }
        let outcomes: Vec<Outcome> = self.json_of(&reply)?;
        if outcomes.len() != packages.len() {
            return Err(self.unconfirmed("the change"));
        }
        Ok(Some(outcomes))
    }

    /// Sends JSON, and reads JSON.
    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json_of(&self.send_json(method, path, body).await?)
    }

    async fn send_json(&self, method: Method, path: &str, body: &impl Serialize) -> Result<Reply> {
        self.identified.get_or_try_init(|| self.identify()).await?;
        let request = self
            .request(method, path)
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(body).map_err(std::io::Error::from)?);
        self.send(request, MAX_JSON_BYTES).await
    }

    fn json_of<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        if !reply.status.is_success() {
            return Err(self.refusal(reply));
        }
        serde_json::from_slice(&reply.body).map_err(|_| self.unconfirmed("the change"))
    }

    /// Only reads, because another kind of server would store an empty PUT over the package.
    async fn identify(&self) -> Result<()> {
        let absent = self.get(PROBE_PATH).await?;
        if absent.names_repack {
            return Ok(());
        }
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&absent.status) {
            return Err(self.refusal(&absent));
        }
        let cause = format!("{} is not a repack server, so nothing was sent", self.url);
        Err(Error::unusable(cause, NOT_REPACK_HINT))
    }

    /// Whether the server's index has the sha256 in `path`. Fails if the server would refuse the upload.
    async fn lists(&self, path: &str, size: u64) -> Result<bool> {
        let check = self.request(Method::PUT, &format!("{path}&check={size}"));
        match self.text_of(check.timeout(TIMEOUT)).await?.as_str() {
            "unchanged" => Ok(true),
            "wanted" => Ok(false),
            _ => Err(self.unconfirmed("the package's sha256")),
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/{path}", self.url.trim_end_matches('/'));
        let request = self.client.request(method, url);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    async fn get(&self, path: &str) -> Result<Reply> {
        let request = self.request(Method::GET, path);
        self.send(request.timeout(TIMEOUT), MAX_REPLY_BYTES).await
    }

    /// The text of the reply, if its status is a success.
    async fn text_of(&self, request: RequestBuilder) -> Result<String> {
        let reply = self.send(request, MAX_REPLY_BYTES).await?;
        if !reply.status.is_success() {
            return Err(self.refusal(&reply));
        }
        Ok(printable(&reply.body))
    }

    async fn send(&self, request: RequestBuilder, max_bytes: usize) -> Result<Reply> {
        let mut response = request.send().await.map_err(Error::no_reply)?;
        if response.status().is_redirection() {
            return Err(self.redirected(&response));
        }
        let mut body = Vec::new();
        while body.len() < max_bytes
            && let Some(chunk) = response.chunk().await.map_err(Error::no_reply)?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status: response.status(),
            names_repack: response.headers().contains_key(SERVER_HEADER),
            is_by_policy: response.headers().contains_key(RULE_HEADER),
            body,
        })
    }

    fn refusal(&self, reply: &Reply) -> Error {
        if reply.status == StatusCode::PRECONDITION_FAILED && reply.names_repack {
            return Error::Stale;
        }
        let text = printable(&reply.body);
        let first_line = text.lines().next().unwrap_or_default();
        let cause = format!("{} answered {}: {first_line}", self.url, reply.status);
        if reply.is_by_policy {
            return Error::unusable(
                cause,
                "take a release that the policy allows, or ask the server's owner for an exception; for `signed-by`, pass --sign-key",
            );
        }
        Error::unusable(cause, remedy(reply.status))
    }

    /// Leaves out the target's query, where a sign-in page keeps the address that was asked for.
    fn redirected(&self, response: &Response) -> Error {
        let location = response.headers().get(header::LOCATION);
        let location = printable(location.map_or(b"nowhere", |location| location.as_bytes()));
        let target = location.split('?').next().unwrap_or_default();
        let status = response.status();
        Error::unusable(
            format!("{} answered {status}, a redirect to {target}", self.url),
            "give the server's final URL; if that is a sign-in page, let repack's requests past the proxy",
        )
    }

    fn unconfirmed(&self, what: &str) -> Error {
        Error::unusable(
            format!("{} did not confirm {what}", self.url),
            "check that the proxy before the server passes PUT, POST and DELETE on, with their queries",
        )
    }
}

/// The last part of `other`, if the two URLs differ in nothing else but credentials.
fn sibling_name(own: &str, other: &str) -> Option<String> {
    let [own, other] = [own, other].map(repack_http::public_url);
    let (own_parent, _) = own.trim_end_matches('/').rsplit_once('/')?;
    let (parent, name) = other.trim_end_matches('/').rsplit_once('/')?;
    // What follows `http://` is a host.
    (parent == own_parent && !parent.ends_with('/')).then(|| name.to_owned())
}

/// The URL may be that of any server, whose reply must not fill or control the terminal.
fn printable(reply: &[u8]) -> String {
    String::from_utf8_lossy(reply)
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
        StatusCode::METHOD_NOT_ALLOWED => {
            "check that the channel is no proxy, and that the server is of this release"
        }
        StatusCode::NOT_FOUND => "check the channel's name in the URL, and the package's",
        StatusCode::CONFLICT => TAKEN_HINT,
        StatusCode::PAYLOAD_TOO_LARGE => "start the server with a larger --max-upload",
        _ => "check the package, and that the URL is that of a `repack serve`",
    }
}
