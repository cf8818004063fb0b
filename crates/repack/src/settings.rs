//! The settings file, a stored format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use repack_error::Hinted;
use repack_server::ChannelName;
use repack_text::read_text;
use serde::Deserialize;

use crate::machine;

const FORMAT: u32 = 1;
/// Recipes name Debian's files as `debian:pool/…`, which a mirror completes.
const DEBIAN: &str = "debian:";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    format: Option<u32>,
    pub channels: Vec<String>,
    pub mirrors: BTreeMap<String, String>,
    pub cache: Option<PathBuf>,
    pub serve: Serve,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Serve {
    /// Folders and buckets.
    pub channels: BTreeMap<ChannelName, PathBuf>,
    /// Channels' names and URLs.
    pub proxies: BTreeMap<ChannelName, String>,
    pub policies: BTreeMap<ChannelName, PathBuf>,
}

pub fn folder() -> Result<PathBuf> {
    Ok(dirs::config_dir()
        .context("there is no home folder; set HOME")?
        .join("repack"))
}

impl Settings {
    /// Only a file that the user named has to exist.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let default = folder().ok().map(|folder| folder.join("config.yaml"));
        let Some(path) = named
            .map(Path::to_owned)
            .or(default.filter(|path| path.exists()))
        else {
            return Ok(Self::default());
        };
        let text = read_text(&path)?;
        let parsed = serde_yaml::from_str::<Option<Self>>(&text);
        let mut settings = parsed
            .map_err(|error| {
                anyhow!(Hinted::new(
                    format!("{}: {error}", path.display()),
                    "the keys are `format`, `channels` (a list), `mirrors` (a map), `cache`, and `serve` with its `channels`, `proxies` and `policies` (maps)"
                ))
            })?
            .unwrap_or_default();
        if settings.format.is_some_and(|format| format != FORMAT) {
            bail!(Hinted::new(
                format!("{}: its format is not {FORMAT}", path.display()),
                "upgrade repack"
            ));
        }
        settings.cache = settings.cache.map(|cache| locate(&cache, &path));
        for place in settings.serve.channels.values_mut() {
            if !place.to_string_lossy().contains("://") {
                *place = locate(place, &path);
            }
        }
        for file in settings.serve.policies.values_mut() {
            *file = locate(file, &path);
        }
        Ok(settings)
    }

    /// Later entries win: this machine's Debian mirror, then the file's, then `given`.
    pub fn mirrors_with(&self, given: &[(String, String)]) -> Vec<(String, String)> {
        let mut mirrors =
            BTreeMap::from_iter(machine::debian_mirror().map(|url| (DEBIAN.to_owned(), url)));
        mirrors.extend(
            self.mirrors
                .clone()
                .into_iter()
                .chain(given.iter().cloned()),
        );
        // `host/dir/=mirror` and `host/dir=mirror/` mean the same as with both slashes.
        let align =
            |(from, to): (String, String)| match (from.ends_with(['/', ':']), to.ends_with('/')) {
                (true, false) => (from, to + "/"),
                _ => (from, to),
            };
        mirrors.into_iter().map(align).collect()
    }
}

/// A path in the settings starts from the home folder with `~`, or else from the file's own folder.
fn locate(written: &Path, settings_file: &Path) -> PathBuf {
    match (written.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => settings_file.with_file_name("").join(written),
    }
}
