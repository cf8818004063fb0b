//! NVIDIA's `redistrib_*.json`.

use std::collections::BTreeMap;

use repack_text::decode_text;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Error;

/// The archives of one release of a product.
#[derive(Debug)]
pub struct Manifest {
    pub(crate) product: String,
    /// The CUDA major, if the product is the toolkit itself.
    pub(crate) toolkit_major: Option<u32>,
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
fn is_plain(text: &str) -> bool {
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
        let json = decode_text(bytes).map_err(|error| wrong(error.to_string()))?;
        // Components stand beside fields such as `release_date`, under names of their own.
        let top: BTreeMap<String, Value> =
            serde_json::from_str(&json).map_err(|error| wrong(error.to_string()))?;
        let mut components = BTreeMap::new();
        for (name, entry) in top.iter().filter(|(_, entry)| entry.is_object()) {
            let component =
                component(entry).map_err(|cause| wrong(format!("in `{name}`, {cause}")))?;
            if !component.artifacts.is_empty() {
                components.insert(name.clone(), component);
            }
        }
        if components.is_empty() {
            return Err(wrong("it lists no archives".into()));
        }
        let product = top.get("release_product").and_then(Value::as_str);
        let product = product.filter(|name| is_plain(name)).unwrap_or_default();
        // Early manifests have neither product nor label, but the runtime is numbered as its toolkit.
        let runtime = components
            .get("cuda_cudart")
            .map(|runtime| runtime.version.as_str());
        let label = top
            .get("release_label")
            .and_then(Value::as_str)
            .filter(|_| product == "cuda");
        Ok(Self {
            toolkit_major: label
                .or(runtime)
                .and_then(|release| release.split('.').next()?.parse().ok()),
            product: product.to_owned(),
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

/// The members of an object that are objects themselves.
fn nested_objects(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let members = value.as_object().into_iter().flatten();
    members.filter(|(_, member)| member.is_object())
}

fn artifact(listed: &Value, platform: &str, cuda: Option<&str>) -> Result<Artifact, String> {
    let artifact = Artifact::deserialize(listed).map_err(|error| format!("{platform}: {error}"))?;
    let is_digest =
        artifact.sha256.len() == 64 && artifact.sha256.chars().all(|c| c.is_ascii_hexdigit());
    let is_valid = is_digest
        && is_plain(&artifact.relative_path)
        && is_plain(platform)
        && cuda.is_none_or(is_plain);
    if !is_valid {
        return Err(format!("{platform:?} has an invalid path or sha256"));
    }
    Ok(Artifact {
        platform: platform.to_owned(),
        cuda: cuda.map(str::to_owned),
        ..artifact
    })
}

/// A platform lists one archive, or one for each CUDA release under keys such as `cuda12`.
fn component(entry: &Value) -> Result<Component, String> {
    let mut artifacts = Vec::new();
    for (platform, listed) in nested_objects(entry) {
        for (key, for_cuda) in nested_objects(listed) {
            if let Some(cuda) = key.strip_prefix("cuda") {
                artifacts.push(artifact(for_cuda, platform, Some(cuda))?);
            }
        }
        if listed.get("relative_path").is_some() {
            artifacts.push(artifact(listed, platform, None)?);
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
