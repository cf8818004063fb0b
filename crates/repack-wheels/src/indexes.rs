//! Where wheels come from, as pip's settings, a requirements file or the options say.

use std::collections::BTreeMap;
use std::path::Path;

use repack_http::IndexAccess;
use repack_process::{Inherit, Process, Runner};
use url::Url;

use crate::error::{Result, refused};

/// The sections of pip's settings that apply, by rising rank.
const SECTIONS: [&str; 4] = ["global", "download", "install", ":env:"];
/// uv reads these itself. Downloads need the credentials in them.
const UV_VARIABLES: [&str; 4] = [
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
];

#[derive(Debug, Clone, Default)]
pub struct Indexes {
    pub index_url: Option<String>,
    pub extra_index_urls: Vec<String>,
    /// Folders or pages of wheels.
    pub find_links: Vec<String>,
    pub no_index: bool,
    pub allows_prereleases: bool,
    pub access: IndexAccess,
    /// Further URLs that may hold credentials.
    pub other_urls: Vec<String>,
}

impl Indexes {
    /// Asks pip, which knows where its files are on this system.
    pub async fn of_pip(python: &Path, runner: &Runner) -> Result<Self> {
        let pip =
            Process::new(python, Inherit::Credentials).args(["-I", "-m", "pip", "config", "list"]);
        let ran = runner.capture(&pip).await?;
        if !ran.status.success() {
            let cause = format!("pip cannot read its settings: {}{}", ran.stdout, ran.stderr);
            return Err(refused(cause.trim(), "correct pip.conf"));
        }
        let mut indexes = Self::from_settings(&settings_in(&ran.stdout));
        let environ = runner.environ();
        let bundle = environ
            .get("REQUESTS_CA_BUNDLE")
            .or(environ.get("CURL_CA_BUNDLE"));
        if indexes.access.certificates.is_none() {
            indexes.access.certificates = bundle.filter(|path| !path.is_empty()).map(Into::into);
        }
        for value in UV_VARIABLES.iter().filter_map(|name| environ.get(*name)) {
            indexes
                .other_urls
                .extend(value.split_whitespace().map(str::to_owned));
        }
        Ok(indexes)
    }

    fn from_settings(settings: &BTreeMap<String, String>) -> Self {
        let one = |key| settings.get(key).filter(|value| !value.is_empty()).cloned();
        let many = |key| {
            Vec::from_iter(
                one(key)
                    .unwrap_or_default()
                    .split_whitespace()
                    .map(str::to_owned),
            )
        };
        let is_on = |key| {
            one(key).is_some_and(|value| {
                ["1", "true", "yes", "on", "y", "t"].contains(&&*value.to_lowercase())
            })
        };
        let mut find_links = many("find-links");
        // pip passes over a folder that is not there, and uv does not.
        find_links.retain(|place| place.contains("://") || Path::new(place).exists());
        Self {
            index_url: one("index-url"),
            extra_index_urls: many("extra-index-url"),
            find_links,
            no_index: is_on("no-index"),
            allows_prereleases: is_on("pre"),
            access: IndexAccess {
                certificates: one("cert").map(Into::into),
                identity: one("client-cert").map(Into::into),
                proxy: one("proxy"),
                trusted_hosts: many("trusted-host"),
            },
            other_urls: Vec::new(),
        }
    }

    /// Adds what a source of higher rank says.
    pub fn overlay(&mut self, other: Self) {
        if let Some(url) = other.index_url {
            self.other_urls.extend(self.index_url.replace(url));
        }
        self.extra_index_urls.extend(other.extra_index_urls);
        self.find_links.extend(other.find_links);
        self.no_index |= other.no_index;
        self.allows_prereleases |= other.allows_prereleases;
        self.access.trusted_hosts.extend(other.access.trusted_hosts);
    }

    /// Every URL that may hold credentials.
    pub fn urls(&self) -> impl Iterator<Item = &String> {
        let lists = [&self.extra_index_urls, &self.find_links, &self.other_urls];
        self.index_url
            .iter()
            .chain(lists.into_iter().flatten())
            .chain(&self.access.proxy)
    }

    /// Adds the credentials of an index at the same scheme, host and port, preferring one that the URL lies under.
    pub fn with_credentials(&self, mut url: Url) -> Url {
        let known = self.urls().filter_map(|index| Url::parse(index).ok());
        let shared_length = |index: &Url| {
            let pairs = index.path().split('/').zip(url.path().split('/'));
            pairs.take_while(|(ours, theirs)| ours == theirs).count()
        };
        let closest = known
            .filter(|index| index.origin() == url.origin() && index.authority().contains('@'))
            .max_by_key(shared_length);
        if let Some(index) = closest.filter(|_| !url.authority().contains('@')) {
            // Both fail only for a URL without a host, which shares its origin with none.
            let _ = url.set_username(index.username());
            let _ = url.set_password(index.password());
        }
        url
    }
}

/// Reads the lines `SECTION.KEY='VALUE'` of `pip config list`.
fn settings_in(listing: &str) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for section in SECTIONS {
        let lines = listing
            .lines()
            .filter_map(|line| line.strip_prefix(section)?.strip_prefix('.'));
        for (key, quoted) in lines.filter_map(|line| line.split_once('=')) {
            let value = quoted.trim_matches(['\'', '"']).replace("\\n", " ");
            settings.insert(key.to_owned(), value.trim().to_owned());
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_rank_above_files() {
        let listing = ":env:.index-url='https://b/'\nglobal.index-url='https://a/'\nglobal.extra-index-url='\\nhttps://c/\\nhttps://d/'\nlist.no-index='1'\n";
        let indexes = Indexes::from_settings(&settings_in(listing));
        assert_eq!(indexes.index_url.unwrap(), "https://b/");
        assert_eq!(indexes.extra_index_urls, ["https://c/", "https://d/"]);
        assert!(!indexes.no_index);
    }

    #[test]
    fn credentials_stay_with_their_origin() {
        let indexes = Indexes {
            index_url: Some("https://u:p%40@host/one/simple".into()),
            extra_index_urls: vec!["https://v:q@host/two/simple".into()],
            ..Indexes::default()
        };
        for (url, expected) in [
            ("https://host/one/a.whl", "https://u:p%40@host/one/a.whl"),
            ("https://host/two/a.whl", "https://v:q@host/two/a.whl"),
            ("http://host/one/a.whl", "http://host/one/a.whl"),
            ("https://files.host/a.whl", "https://files.host/a.whl"),
        ] {
            assert_eq!(
                indexes.with_credentials(url.parse().unwrap()).as_str(),
                expected
            );
        }
    }
}
