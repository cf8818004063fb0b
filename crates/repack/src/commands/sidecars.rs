//! Fetching the attestations that lie beside a package.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use repack_channel::attestations_beside;
use repack_channel::names::sidecar_key;
use repack_digest::Algorithm;
use repack_error::Hinted;
use repack_select::Sidecar;
use repack_signing::{Attestations, MAX_SIDECAR_BYTES};
use repack_source::Fetcher;

/// `package` is the file that came from `location`, a URL or a path.
pub async fn fetch_attestations(
    fetcher: &Fetcher,
    location: &str,
    package: &Path,
    sidecar: &Sidecar,
) -> Result<Option<Attestations>> {
    let (path, query) = location.split_at(location.find('?').unwrap_or(location.len()));
    let location_of = |sha256| sidecar_key(path, sha256) + query;
    match sidecar {
        Sidecar::Absent => Ok(None),
        Sidecar::Sha256(sha256) => {
            let urls = [location_of(Some(sha256))];
            let fetched = fetcher
                .file(&urls, &[(Algorithm::Sha256, sha256)], &|_, _| {})
                .await?;
            let attestations = Attestations::parse(&fs_err::read(fetched.path)?);
            Ok(Some(
                attestations.with_context(|| repack_http::public_url(&urls[0]))?,
            ))
        }
        Sidecar::Unknown => {
            let url = fetcher.mirrored(&location_of(None));
            match url.split_once("://") {
                None | Some(("file", _)) => Ok(attestations_beside(package)?),
                Some(_) if fetcher.offline => Ok(None),
                Some(_) => look_for(fetcher, &url).await,
            }
        }
    }
}

/// A site that has no such file may answer anything, but a failure must not pass for that.
async fn look_for(fetcher: &Fetcher, url: &str) -> Result<Option<Attestations>> {
    let failed = |cause: String| {
        let cause = format!(
            "cannot look for signatures at {}: {cause}",
            repack_http::public_url(url)
        );
        Hinted::new(
            cause,
            "run the command again; `mirror --offline` does without them",
        )
    };
    let request = fetcher.client.get(url);
    let mut response = request
        .send()
        .await
        .map_err(|error| failed(repack_http::describe(&error)))?;
    if response.status().is_server_error() || response.status().as_u16() == 429 {
        bail!(failed(response.status().to_string()));
    }
    let mut bytes = Vec::new();
    while response.status().is_success()
        && bytes.len() <= MAX_SIDECAR_BYTES
        && let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| failed(repack_http::describe(&error)))?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(Attestations::parse(&bytes).ok())
}
