//! What a subdir's index says about the channel itself.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// No package has these facts, so they are kept from one index to the next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Where the subdir's packages are (CEP 15).
    pub base_url: Option<String>,
    /// The channel that ranks above this one (CEP 42).
    pub base: Option<String>,
    /// The channel that ranks below it.
    pub overrides: Option<String>,
}

/// `info.channel_relations`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Relations {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<String>,
}

/// Changes to every subdir's header. `None` leaves a value, and an empty one removes it.
#[derive(Debug, Clone, Default)]
pub struct HeaderChanges {
    /// Of the whole channel, without a subdir.
    pub base_url: Option<String>,
    pub base: Option<String>,
    pub overrides: Option<String>,
}

impl Header {
    pub(super) fn relations(&self) -> Option<Relations> {
        (self.base.is_some() || self.overrides.is_some()).then(|| Relations {
            base: self.base.clone(),
            overrides: self.overrides.clone(),
        })
    }

    /// That of a new subdir, if this is noarch's.
    pub(super) fn inherited_by(&self, subdir: &str) -> Self {
        let root = self
            .base_url
            .as_deref()
            .and_then(|url| url.trim_end_matches('/').strip_suffix("/noarch"));
        Self {
            base_url: root.map(|root| format!("{root}/{subdir}/")),
            ..self.clone()
        }
    }
}

impl HeaderChanges {
    pub(super) fn apply(&self, subdir: &str, header: &mut Header) -> Result<()> {
        if let Some(root) = &self.base_url {
            let url = reqwest::Url::parse(root).ok();
            let is_plain = |url: &reqwest::Url| {
                url.has_host()
                    && url.username().is_empty()
                    && url.password().is_none()
                    && url.query().is_none()
                    && !url.path().starts_with("/t/")
            };
            if !root.is_empty() && !url.is_some_and(|url| is_plain(&url)) {
                return Err(Error::unusable(
                    format!("`{root}` cannot be a channel's base URL"),
                    "give one such as https://cdn.example.com/channel, with no credentials and no query",
                ));
            }
            header.base_url =
                (!root.is_empty()).then(|| format!("{}/{subdir}/", root.trim_end_matches('/')));
        }
        for (new, relation) in [
            (&self.base, &mut header.base),
            (&self.overrides, &mut header.overrides),
        ] {
            match new.as_deref() {
                None => {}
                Some("") => *relation = None,
                Some(path) if path.starts_with("../") => *relation = Some(path.to_owned()),
                Some(other) => {
                    return Err(Error::unusable(
                        format!("`{other}` is no path from this channel to another"),
                        "start it with ../, as in ../conda-forge",
                    ));
                }
            }
        }
        let is_changed = self.base.is_some() || self.overrides.is_some();
        if is_changed && header.base.is_some() && header.base == header.overrides {
            return Err(Error::unusable(
                "one channel cannot rank both above and below this one",
                "remove one of the two relations, by giving it as ''",
            ));
        }
        Ok(())
    }
}
