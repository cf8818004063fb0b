//! A channel as the command line names it: a folder, a bucket or a URL.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use repack_channel::{Channel, Entry, IndexReader, Remote};
use repack_error::Hinted;

use crate::context::{Context, Network, Session};

#[derive(Clone)]
pub enum Location {
    /// A folder or a bucket.
    Store(PathBuf),
    /// Without a slash at its end.
    Url(String),
}

impl From<std::ffi::OsString> for Location {
    fn from(text: std::ffi::OsString) -> Self {
        match text.to_str() {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => {
                Self::Url(url.trim_end_matches('/').to_owned())
            }
            _ => Self::Store(text.into()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store(place) => place.display().fmt(f),
            Self::Url(url) => f.write_str(&repack_http::redact(url)),
        }
    }
}

impl Location {
    pub fn url(&self) -> Option<String> {
        match self {
            Self::Store(_) => None,
            Self::Url(url) => Some(url.clone()),
        }
    }

    /// The last part alone, for pages that others read.
    pub fn name(&self) -> String {
        let shown = self.to_string();
        repack_channel::names::file_name(shown.trim_end_matches('/')).to_owned()
    }

    /// For fetching from it.
    pub fn session(&self, context: &Context) -> Result<Session> {
        context.session(&Network::default().naming(self.url()), None)
    }

    pub fn reader(&self, context: &Context) -> Result<IndexReader> {
        Ok(match self {
            Self::Store(place) => open_existing(place)?.reader(),
            Self::Url(url) => IndexReader::at(
                url,
                self.session(context)?
                    .services
                    .downloads
                    .fetcher
                    .client
                    .clone(),
            ),
        })
    }

    /// What solves see there.
    pub fn entries(&self, reader: &IndexReader) -> Result<Vec<Entry>> {
        reader.entries().with_context(|| self.to_string())
    }
}

pub fn open_existing(place: &Path) -> Result<Channel> {
    if !place.to_string_lossy().contains("://") && !place.is_dir() {
        bail!(Hinted::new(
            format!("{} is not a folder", place.display()),
            "check the path; `repack build` and `repack publish` create a channel"
        ));
    }
    Ok(Channel::open(place)?)
}

/// For changing the channel at `url`.
pub fn remote(url: &str, context: &Context) -> Result<Remote> {
    let client = repack_http::upload_client()?.build();
    Ok(Remote::new(client, url.to_owned(), context.token()))
}
