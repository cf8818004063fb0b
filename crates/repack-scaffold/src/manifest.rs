//! NVIDIA's `redistrib_*.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::error::Error;

/// The archives of one release of a product.
#[derive(Debug)]
pub struct Manifest {
    pub(crate) product: String,
    pub(crate) components: BTreeMap<String, Component>,
}

#[derive(Debug)]
pub(crate) struct Component {
    pub title: String,
    pub license: String,
    pub version: String,
    pub artifacts: Vec<Artifact>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Artifact {
    /// In NVIDIA's words, such as `linux-sbsa`.
    #[serde(skip)]
    pub platform: String,
    #[serde(skip)]
    pub cuda: Option<String>,
    pub relative_path: String,
    pub sha256: String,
}

/// Such text needs no quoting in a recipe, a URL or a selector.
pub(crate) fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-+/".contains(c))
}

impl Manifest {
    /// `place` names the file in messages.
    pub fn parse(bytes: &[u8], place: &str) -> Result<Self, Error> {
        let wrong = |cause: String| {
            Error::input(
                format!("{place}: {cause}"),
                "give one of NVIDIA's redistrib_*.json files",
            )
        };
        let top: BTreeMap<String, Value> =
            serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
                .map_err(|error| wrong(error.to_string()))?;
        let mut components = BTreeMap::new();
        for (name, entry) in top.iter().filter(|(_, entry)| entry.is_object()) {
            components.insert(
                name.clone(),
                component(entry).map_err(|cause| wrong(format!("in `{name}`, {cause}")))?,
            );
        }
        components.retain(|_, component| !component.artifacts.is_empty());
        if components.is_empty() {
            return Err(wrong("it lists no archives".into()));
        }
        Ok(Self {
            product: top
                .get("release_product")
                .and_then(Value::as_str)
                .filter(|name| is_plain(name))
                .unwrap_or_default()
                .to_owned(),
            components,
        })
    }

    /// Where NVIDIA keeps the archives, if the manifest names its product.
    pub fn base_url(&self) -> Option<String> {
        (!self.product.is_empty()).then(|| {
            format!(
                "https://developer.download.nvidia.com/compute/{}/redist",
                self.product
            )
        })
    }
}

fn component(entry: &Value) -> Result<Component, String> {
    let members = |value: &'_ Value| {
        Vec::from_iter(
            value
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, member)| member.is_object())
                .map(|(key, member)| (key.clone(), member.clone())),
        )
    };
    let mut artifacts = Vec::new();
    for (platform, listed) in members(entry) {
        let by_cuda = members(&listed).into_iter().filter_map(|(key, artifact)| {
            Some((Some(key.strip_prefix("cuda")?.to_owned()), artifact))
        });
        for (cuda, artifact) in
            by_cuda.chain(listed.get("relative_path").map(|_| (None, listed.clone())))
        {
            let artifact =
                Artifact::deserialize(artifact).map_err(|error| format!("{platform}: {error}"))?;
            let is_digest = artifact.sha256.len() == 64
                && artifact.sha256.chars().all(|c| c.is_ascii_hexdigit());
            if !is_digest
                || ![&artifact.relative_path, &platform]
                    .into_iter()
                    .chain(&cuda)
                    .all(|text| is_plain(text))
            {
                return Err(format!("{platform:?} has an invalid path or sha256"));
            }
            artifacts.push(Artifact {
                platform: platform.clone(),
                cuda,
                ..artifact
            });
        }
    }
    let text = |key: &str| entry[key].as_str().unwrap_or_default().to_owned();
    if !artifacts.is_empty() && !is_plain(&text("version")) {
        return Err("the version is missing or invalid".into());
    }
    Ok(Component {
        title: text("name"),
        license: text("license"),
        version: text("version"),
        artifacts,
    })
}
