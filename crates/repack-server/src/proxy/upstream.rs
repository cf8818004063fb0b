//! The one channel that a proxy fetches from. Its requests are made afresh, so nothing of a client's is in them.

use std::sync::Arc;

use http::{HeaderMap, StatusCode, header};
use reqwest::Response;
use reqwest_middleware::ClientWithMiddleware;
use url::Url;

use super::options::ProxyOptions;
use crate::error::Result;
use crate::refusal::Refusal;

/// Which URLs may be fetched, whatever a redirect or an index names.
struct Bounds {
    channel: Url,
    allowed_hosts: Vec<String>,
}

impl Bounds {
    fn contain(&self, url: &Url) -> bool {
        let is_upgraded =
            url.scheme() == "https" && url.port().is_none() && url.host() == self.channel.host();
        let is_allowed =
            |host: &String| [url.host_str(), Some(url.authority())].contains(&Some(host));
        url.origin() == self.channel.origin()
            || is_upgraded
            || self.allowed_hosts.iter().any(is_allowed)
    }
}

pub(super) struct Upstream {
    bounds: Arc<Bounds>,
    client: ClientWithMiddleware,
}

pub(super) fn failure(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        StatusCode::BAD_GATEWAY,
        repack_http::redact(&cause.to_string()),
    )
}

pub(super) fn unreachable(error: impl std::error::Error) -> Refusal {
    failure(repack_http::describe(&error))
}

impl Upstream {
    pub fn new(channel: &Url, options: &ProxyOptions) -> Result<Self> {
        let mut channel = channel.clone();
        channel.set_path(&format!("{}/", channel.path().trim_end_matches('/')));
        let bounds = Arc::new(Bounds {
            channel,
            allowed_hosts: options
                .allowed_hosts
                .iter()
                .map(|host| host.to_ascii_lowercase())
                .collect(),
        });
        let of_redirects = bounds.clone();
        Ok(Self {
            bounds,
            client: repack_http::proxy_client(Arc::new(move |url| of_redirects.contain(url)))?
                .with(options.cleartext.clone())
                .build(),
        })
    }

    /// Names it in the cache. It stays the same when a credential changes.
    pub fn id(&self) -> String {
        let url = repack_http::public_url(self.bounds.channel.as_str());
        let digest = rattler_digest::compute_bytes_digest::<rattler_digest::Sha256>(url);
        hex::encode(&digest[..8])
    }

    /// The folder that an index of `subdir` names as `reference`, unless that is out of bounds.
    pub fn folder(&self, subdir: &str, reference: &str) -> Option<Url> {
        let mut folder = self.url(&format!("{subdir}/")).join(reference).ok()?;
        folder.set_path(&format!("{}/", folder.path().trim_end_matches('/')));
        self.bounds.contain(&folder).then_some(folder)
    }

    pub fn url(&self, key: &str) -> Url {
        within(&self.bounds.channel, key)
    }

    /// A success, a 304 or a 404.
    pub async fn get(&self, url: Url, headers: HeaderMap) -> Result<Response, Refusal> {
        let shown = repack_http::public_url(url.as_str());
        let request = self.client.get(url).headers(headers);
        let response = request.send().await.map_err(unreachable)?;
        let location = response.headers().get(header::LOCATION);
        let target =
            location.and_then(|location| response.url().join(location.to_str().ok()?).ok());
        match (response.status(), target) {
            (StatusCode::OK | StatusCode::NOT_MODIFIED | StatusCode::NOT_FOUND, _) => Ok(response),
            (status, Some(target)) if status.is_redirection() && !self.bounds.contain(&target) => {
                let host = target.host_str().unwrap_or_default();
                Err(failure(format!(
                    "{shown} redirects to {host}; if that is its download host, pass --proxy-allow-host {host}"
                )))
            }
            (status, _) => Err(failure(format!("{shown} answered {status}"))),
        }
    }
}

/// `folder` ends in a slash.
pub(super) fn within(folder: &Url, key: &str) -> Url {
    let mut url = folder.clone();
    // S3 takes a plus sign for a space.
    url.set_path(&format!("{}{}", folder.path(), key.replace('+', "%2B")));
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_upstream_and_the_allowed_hosts_are_within_bounds() {
        let bounds = Bounds {
            channel: "http://a.example/channel/".parse().unwrap(),
            allowed_hosts: vec!["cdn.example".into(), "b.example:81".into()],
        };
        for (url, expected) in [
            ("http://a.example/other", true),
            ("https://a.example/channel", true),
            ("https://cdn.example/x", true),
            ("http://b.example:81/x", true),
            ("http://b.example/x", false),
            ("http://a.example:81/channel", false),
            ("http://a.example@c.example/", false),
            ("file:///channel", false),
        ] {
            assert_eq!(bounds.contain(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
