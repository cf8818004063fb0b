//! A channel as the command line names it: a folder, a bucket or a URL.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use rattler_conda_types::{PackageRecord, RepoDataRecord};
use repack_channel::{Channel, Entry, IndexReader, names};
use repack_error::Hinted;
use repack_package::Project;
use repack_remote::Remote;
use url::Url;

use crate::context::{Context, Session};
use crate::network::Network;
use crate::output;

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
        names::file_name(shown.trim_end_matches('/')).to_owned()
    }

    /// As a client's `-c` takes it, without credentials.
    pub fn for_clients(&self) -> String {
        match self {
            Self::Store(place) if !is_bucket(place) => as_folder(place),
            Self::Store(bucket) => bucket.display().to_string(),
            Self::Url(url) => repack_http::public_url(url),
        }
    }

    /// Of the file at `key`, with any credentials that the user gave.
    pub fn url_of(&self, key: &str) -> Result<Url> {
        let url = match self {
            Self::Store(place) if !is_bucket(place) => {
                Url::from_file_path(std::path::absolute(place.join(key))?).ok()
            }
            Self::Store(bucket) => {
                format!("{}/{key}", bucket.to_string_lossy().trim_end_matches('/'))
                    .parse()
                    .ok()
            }
            Self::Url(url) => format!("{url}/{key}").parse().ok(),
        };
        url.with_context(|| format!("{self} has no URL for {key}"))
    }

    /// `entry`, as a solve would find it here.
    pub fn record_of(&self, entry: &Entry) -> Result<RepoDataRecord> {
        Ok(RepoDataRecord {
            package_record: PackageRecord {
                subdir: entry.subdir().to_owned(),
                ..entry.record.clone()
            },
            identifier: entry
                .file()
                .parse()
                .ok()
                .with_context(|| format!("{} is no package's name", entry.key))?,
            url: self.url_of(&entry.key)?,
            channel: None,
        })
    }

    /// For fetching from it.
    pub fn session(&self, context: &Context) -> Result<Session> {
        context.session(&Network::default().naming(self.url()), None)
    }

    pub fn reader(&self, context: &Context) -> Result<IndexReader> {
        Ok(match self {
            Self::Store(place) => open_existing(place)?.reader(),
            Self::Url(url) => context.index_reader(url)?,
        })
    }

    /// Like [`Location::reader`], with what a server's policy hides. A folder need not exist yet.
    pub fn destination_reader(&self, context: &Context) -> Result<IndexReader> {
        match self {
            Self::Store(place) => Ok(open_destination(place)?.reader()),
            Self::Url(_) => Ok(self.reader(context)?.unfiltered()),
        }
    }

    /// With the yanked ones. A folder or a bucket's prefix becomes a channel with its first package.
    pub fn entries_if_any(&self, reader: &IndexReader) -> Result<Vec<Entry>> {
        if !reader.is_channel()? {
            // A served channel may have no index yet, but always has a history.
            if self.url().is_some() && reader.history().is_err() {
                bail!(Hinted::new(
                    "there is no such channel",
                    "check the URL, and that the token is for that channel"
                ));
            }
            return Ok(Vec::new());
        }
        Ok(reader.entries_with_yanked()?)
    }

    /// By key, what the packages' own files show. Only repack's index tells that, so a web server's may give `None`.
    pub fn projects(
        &self,
        reader: &IndexReader,
        entries: &[Entry],
    ) -> Result<Option<HashMap<String, Vec<Project>>>> {
        let mut by_key = HashMap::new();
        for subdir in BTreeSet::from_iter(entries.iter().map(Entry::subdir)) {
            match reader.projects(subdir).with_context(|| self.to_string())? {
                Some(by_file) => by_key.extend(
                    by_file
                        .into_iter()
                        .map(|(file, projects)| (format!("{subdir}/{file}"), projects)),
                ),
                None if self.url().is_some() => return Ok(None),
                None => bail!(Hinted::new(
                    format!(
                        "the index of {self}/{subdir} does not say which Python projects its packages hold"
                    ),
                    format!("run `repack index {self}`")
                )),
            }
        }
        Ok(Some(by_key))
    }

    /// A check of the `listed` packages must not pass for one of the whole channel.
    pub fn report_hidden(&self, reader: &IndexReader, listed: usize) -> Result<()> {
        if !reader.was_filtered() {
            return Ok(());
        }
        let remedy = "give the channel's folder or bucket; for `scan`, a write token will do too";
        if listed == 0 {
            bail!(Hinted::new(
                format!("the policy of {self} leaves no package to check"),
                remedy
            ));
        }
        output::warning(format!(
            "skipped any packages that the policy of {self} hides; {remedy}"
        ));
        Ok(())
    }

    /// With the yanked ones, for a command that would go wrong without those that a policy hides.
    pub fn all_entries(&self, reader: &IndexReader) -> Result<Vec<Entry>> {
        let entries = reader
            .entries_with_yanked()
            .with_context(|| self.to_string())?;
        if reader.was_filtered() {
            bail!(Hinted::new(
                format!("the policy of {self} may hide packages from this token"),
                "give a write token in REPACK_TOKEN"
            ));
        }
        Ok(entries)
    }

    /// What solves see there.
    pub fn entries(&self, reader: &IndexReader) -> Result<Vec<Entry>> {
        reader.entries().with_context(|| self.to_string())
    }
}

fn is_bucket(place: &Path) -> bool {
    place.to_string_lossy().contains("://")
}

/// Without `./`, a client would take the folder for a channel's name.
pub fn as_folder(folder: &Path) -> String {
    let folder = folder.strip_prefix(".").unwrap_or(folder);
    let start = if folder.starts_with("..") { "" } else { "." };
    Path::new(start).join(folder).to_string_lossy().into_owned()
}

pub fn open_existing(place: &Path) -> Result<Channel> {
    if !is_bucket(place) && !place.is_dir() {
        bail!(Hinted::new(
            format!("{} is not a folder", place.display()),
            "check the path; `mkdir`, `repack build` or `repack publish` starts a new channel"
        ));
    }
    Ok(Channel::open(place)?)
}

/// A folder that does not exist yet becomes a channel, so the slips that would make one by accident are refused.
pub fn open_destination(place: &Path) -> Result<Channel> {
    let shown = place.display().to_string();
    let start = shown.split('/').next().unwrap_or_default();
    let is_like_host =
        start.split('.').filter(|label| !label.is_empty()).count() > 2 && start != shown;
    if !shown.contains("://") && !place.exists() && (start.contains(':') || is_like_host) {
        bail!(Hinted::new(
            format!("{shown} looks like an address, and is no folder"),
            "start a server's URL with http:// or https://, a bucket with s3://, and a new folder with ./"
        ));
    }
    if names::is_subdir(names::file_name(shown.trim_end_matches('/')))
        && place.join(names::REPODATA).exists()
    {
        bail!(Hinted::new(
            format!("{shown} is a subdir of a channel"),
            "give the folder above it"
        ));
    }
    Ok(Channel::open(place)?)
}

/// For changing the channel at `url`.
pub fn remote(url: &str, context: &Context) -> Result<Remote> {
    let client = repack_http::upload_client()?
        .with(context.cleartext.clone())
        .build();
    Ok(Remote::new(client, url.to_owned(), context.token_for(url)))
}
