//! From a list of URLs to one verified file.

use std::path::{Path, PathBuf};

use repack_digest::sha256_of_bytes;
use repack_http::{CleartextGuard, redact};
use reqwest_middleware::ClientWithMiddleware;
use url::Url;

use crate::cache::{Entry, check_digests, key_digest, stored_name};
use crate::digest::{Expected, Hasher};
use crate::download::{Download, Failure};
use crate::error::Error;
use crate::fetched::{Fetched, Progress};
use crate::origins::Origins;

/// Fetches sources. Needs a multi-threaded tokio runtime.
#[derive(Debug, Clone)]
pub struct Fetcher {
    /// Makes the requests.
    pub client: ClientWithMiddleware,
    /// For the requests that other programs make.
    pub cleartext: CleartextGuard,
    /// The folder of the source cache.
    pub cache: PathBuf,
    /// URL prefixes and their replacements. The longest match wins.
    pub mirrors: Vec<(String, String)>,
    /// Whether only the cache and local files may be used.
    pub offline: bool,
    /// Whether a download needs no checksum.
    pub allow_unverified: bool,
    /// The version of the recipe that the files are for. Empty if they are for none.
    pub recipe_version: String,
}

pub(crate) const REMOTE_SCHEMES: [&str; 3] = ["http://", "https://", "s3://"];
pub(crate) const NOT_CACHED: &str = "not in the cache, and --offline forbids downloads";

impl Fetcher {
    pub fn mirrored(&self, url: &str) -> String {
        let matches = self
            .mirrors
            .iter()
            .filter_map(|(from, to)| Some((from.len(), to, url.strip_prefix(from)?)));
        matches
            .max_by_key(|(length, ..)| *length)
            .map_or(url.to_owned(), |(_, to, rest)| format!("{to}{rest}"))
    }

    /// The first of `urls` that answers. Each may also be a path.
    pub async fn file(
        &self,
        urls: &[String],
        expected: Expected<'_>,
        progress: Progress<'_>,
    ) -> Result<Fetched, Error> {
        let first = urls.first().map_or("", String::as_str);
        let name = file_name(first);
        check_digests(expected, first)?;
        let key = key_digest(expected).map_or_else(
            || format!("url-{}", sha256_of_bytes(first)),
            |(algorithm, hex)| format!("{algorithm}-{hex}"),
        );
        let warnings = Vec::from_iter(self.judge_lack_of_checksum(urls, expected)?);
        let mut tried = Vec::new();
        let mut busy = None;
        for url in urls.iter().map(|url| self.mirrored(url)) {
            let outcome = match local_path(&url) {
                Some(path) => local_file(&path, expected),
                None => {
                    self.remote_file(&url, first, &key, expected, progress)
                        .await
                }
            };
            match outcome {
                Err(Error::Unreachable(places)) => tried.extend(places),
                // The other URLs give the same file.
                Err(error @ Error::Busy { .. }) => busy = Some(error),
                Err(error) => return Err(error),
                Ok(fetched) => {
                    return Ok(Fetched {
                        name,
                        warnings,
                        ..fetched
                    });
                }
            }
        }
        Err(busy.unwrap_or(Error::Unreachable(tried)))
    }

    /// An error for a download, and a warning for a `file://` URL. A plain path is the recipe's own file.
    fn judge_lack_of_checksum(
        &self,
        urls: &[String],
        expected: Expected<'_>,
    ) -> Result<Option<String>, Error> {
        if !expected.is_empty() || self.allow_unverified {
            return Ok(None);
        }
        if urls.iter().any(|url| local_path(url).is_none()) {
            return Err(Error::Unverified(redact(&urls[0])));
        }
        let file_url = urls.iter().find(|url| Url::parse(url).is_ok());
        Ok(file_url.map(|url| {
            format!("{url} has no checksum; add its `sha256` (does a selector drop that line?)")
        }))
    }

    /// `url` is one of the places of the file that the recipe names as `first`.
    async fn remote_file(
        &self,
        url: &str,
        first: &str,
        key: &str,
        expected: Expected<'_>,
        progress: Progress<'_>,
    ) -> Result<Fetched, Error> {
        let unreachable = |cause: &str| Error::unreachable(redact(url), cause);
        if !REMOTE_SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
            return Err(unreachable(
                "repack reads http, https, s3 and file URLs; map this one to them with --mirror",
            ));
        }
        let entry = Entry::lock(&self.cache, key).await?;
        let name = file_name(first);
        let mut origins = Origins::read(&entry.folder);
        // Without a checksum, nothing says that a cached or partial file is still the right one.
        if (!expected.is_empty() || self.offline)
            && origins.cover(first, &self.recipe_version)
            && let Some(fetched) =
                entry.verified(expected, |cached| cached == stored_name(&name))?
        {
            if !self.recipe_version.is_empty() {
                origins.note(&entry.folder, first, &self.recipe_version)?;
            }
            return Ok(Fetched {
                offered_name: origins.offered_name,
                ..fetched
            });
        }
        if self.offline {
            return Err(unreachable(NOT_CACHED));
        }
        let partial = entry.partial();
        if expected.is_empty() {
            fs_err::write(&partial, "")?;
        }
        loop {
            let resumed = partial.metadata().is_ok_and(|held| held.len() > 0);
            let download = Download {
                client: &self.client,
                url,
                partial: &partial,
                expected,
                progress,
            };
            let verdict = match download.run().await {
                Ok((hasher, offered_name)) => {
                    origins.offered_name = offered_name;
                    hasher.verify(url)
                }
                Err(Failure::Disk(error)) => return Err(error.into()),
                Err(Failure::GaveUp(cause)) => return Err(Error::gave_up(redact(url), cause)),
                Err(Failure::Refused(cause) | Failure::Cut(cause)) => {
                    return Err(unreachable(&cause));
                }
            };
            match verdict {
                Ok(sha256) => {
                    origins.note(&entry.folder, first, &self.recipe_version)?;
                    let fetched = entry.commit(&partial, &name, sha256)?;
                    return Ok(Fetched {
                        offered_name: origins.offered_name,
                        ..fetched
                    });
                }
                Err(mismatch) => {
                    fs_err::remove_file(&partial)?;
                    // What an earlier run left may be the damaged part: only a whole download counts.
                    if !resumed {
                        return Err(mismatch);
                    }
                }
            }
        }
    }
}

fn local_path(url: &str) -> Option<PathBuf> {
    match Url::parse(url) {
        Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file"),
        Err(_) => (!url.contains("://")).then(|| url.into()),
    }
}

fn file_name(url: &str) -> String {
    let remote = || {
        percent_encoding::percent_decode_str(url.split(['?', '#']).next().unwrap_or(url))
            .decode_utf8_lossy()
    };
    let path = local_path(url).unwrap_or_else(|| remote().into_owned().into());
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn local_file(path: &Path, expected: Expected) -> Result<Fetched, Error> {
    let place = path.display().to_string();
    if !path.is_file() {
        return Err(Error::unreachable(place, "no such file"));
    }
    let sha256 = tokio::task::block_in_place(|| Hasher::of_file(path, expected))?.verify(&place)?;
    Ok(Fetched {
        path: path.to_owned(),
        name: file_name(&place),
        offered_name: None,
        sha256,
        warnings: Vec::new(),
    })
}
