//! Reaching a Python index as pip's settings say.

use std::path::{Path, PathBuf};

use http::Extensions;
use reqwest::{Certificate, Identity, Proxy, Request, Response, Url};
use reqwest_middleware::{Middleware, Next};

use crate::cleartext::is_among;
use crate::error::{Error, describe};

/// What pip's settings add to the system's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexAccess {
    /// A PEM file of further roots.
    pub certificates: Option<PathBuf>,
    /// A PEM file with a client certificate and its key.
    pub identity: Option<PathBuf>,
    pub proxy: Option<String>,
    /// Each a `HOST` or `HOST:PORT` whose certificate is not checked.
    pub trusted_hosts: Vec<String>,
}

impl IndexAccess {
    pub(crate) fn apply(
        &self,
        mut builder: reqwest::ClientBuilder,
    ) -> Result<reqwest::ClientBuilder, Error> {
        if let Some(path) = &self.certificates {
            builder = builder.tls_certs_merge(read_pem(path, Certificate::from_pem_bundle)?);
        }
        if let Some(path) = &self.identity {
            builder = builder.identity(read_pem(path, Identity::from_pem)?);
        }
        if let Some(url) = &self.proxy {
            builder = builder.proxy(Proxy::all(url)?);
        }
        Ok(builder)
    }

    fn trusts(&self, url: &Url) -> bool {
        is_among(url, &self.trusted_hosts)
    }
}

fn read_pem<T>(path: &Path, parse: fn(&[u8]) -> reqwest::Result<T>) -> Result<T, Error> {
    let unusable = |cause: String| Error::Pem {
        path: path.to_owned(),
        cause,
    };
    let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    parse(&pem).map_err(|error| unusable(describe(&error)))
}

/// Sends the requests for trusted hosts with a client that checks no certificate.
pub(crate) struct TrustedHosts {
    pub access: IndexAccess,
    pub unchecked: reqwest::Client,
}

#[async_trait::async_trait]
impl Middleware for TrustedHosts {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        if self.access.trusts(request.url()) {
            Ok(self.unchecked.execute(request).await?)
        } else {
            next.run(request, extensions).await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trusted_host_with_a_port_is_trusted_only_there() {
        let access = IndexAccess {
            trusted_hosts: vec!["a.example".into(), "b.example:8443".into()],
            ..IndexAccess::default()
        };
        for (url, expected) in [
            ("https://a.example:9/x", true),
            ("https://b.example:8443/x", true),
            ("https://b.example/x", false),
            ("https://sub.a.example/x", false),
        ] {
            assert_eq!(access.trusts(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
