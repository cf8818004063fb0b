//! A recipe for one component of a manifest, covering all of its archives.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::draft::{Draft, fill, package_name};
use crate::error::Error;
use crate::manifest::{Artifact, Component, Manifest};

const SBSA: &str = "linux-sbsa";
const TEGRA: &str = "linux-aarch64";

/// conda's `linux-aarch64` is both of NVIDIA's ARM platforms; `arm_variant_type` tells them apart.
fn platform_selector(platform: &str, has_tegra: bool) -> Option<&'static str> {
    Some(match platform {
        "linux-x86_64" => "linux64",
        "linux-ppc64le" => "ppc64le",
        SBSA if has_tegra => r#"aarch64 and arm_variant_type == "sbsa""#,
        SBSA => "aarch64",
        TEGRA => r#"aarch64 and arm_variant_type == "tegra""#,
        "windows-x86_64" => "win64",
        "windows-arm64" => "win and arm64",
        "linux-all" => "linux",
        "source" => "linux or win",
        _ => return None,
    })
}

/// What `redist.meta.yaml` and `redist.variants.yaml` are filled with.
#[derive(Serialize)]
struct RecipeValues<'a> {
    name: &'a str,
    version: &'a str,
    base_url: String,
    sources: Vec<SourceValues<'a>>,
    notes: &'a [String],
    /// The CUDA releases that have archives of their own.
    majors: BTreeSet<&'a str>,
    /// That of the toolkit, whose components have one archive for each platform.
    toolkit_major: Option<u32>,
    arm_variants: Vec<&'static str>,
    has_tegra: bool,
    summary: &'a str,
    license: String,
}

#[derive(Serialize)]
struct SourceValues<'a> {
    selector: String,
    path: String,
    sha256: &'a str,
}

impl Manifest {
    /// `key` is the component's.
    pub fn draft(&self, key: &str, base_url: &str, name: Option<&str>) -> Result<Draft, Error> {
        let component = &self.components[self.choose(Some(key))?];
        let name = package_name(name.unwrap_or(key));

        let mut sources = Vec::new();
        let mut notes = Vec::new();
        for artifact in &component.artifacts {
            match selector(component, artifact) {
                Some(selector) => sources.push(SourceValues {
                    selector,
                    path: artifact
                        .relative_path
                        .replace(&component.version, "{{ version }}"),
                    sha256: &artifact.sha256,
                }),
                None => notes.push(format!(
                    "the archive for {} is left out: it has no conda platform of its own",
                    artifact.platform
                )),
            }
        }
        let unknown_needs = "a manifest names no dependencies; the first build reports each library that `run` must supply";
        notes.push(unknown_needs.into());

        let values = RecipeValues {
            name: &name,
            version: &component.version,
            base_url: base_url
                .trim_end_matches('/')
                .replace(['{', '}', '#', '"', ' ', '\n', '\\'], ""),
            sources,
            notes: &notes,
            majors: component
                .artifacts
                .iter()
                .filter_map(|artifact| artifact.cuda.as_deref())
                .collect(),
            toolkit_major: self.toolkit_major,
            arm_variants: arm_variants(component),
            has_tegra: serves(component, TEGRA),
            summary: &component.title,
            license: format!("LicenseRef-{}", package_name(&component.license)),
        };
        let mut files = BTreeMap::from([(
            "meta.yaml".into(),
            fill(include_str!("redist.meta.yaml"), &values)?,
        )]);
        let variants = fill(include_str!("redist.variants.yaml"), &values)?;
        if !variants.is_empty() {
            files.insert("conda_build_config.yaml".into(), variants);
        }
        Ok(Draft {
            name,
            version: component.version.clone(),
            files,
            notes,
        })
    }

    /// The key of the component to write a recipe for. None need be `wanted` of only one, or of one named like the product.
    pub fn choose<'a>(&'a self, wanted: Option<&'a str>) -> Result<&'a str, Error> {
        let keys: Vec<_> = self.components.keys().map(String::as_str).collect();
        let default = if keys.len() == 1 {
            keys[0]
        } else {
            &self.product
        };
        let key = wanted.unwrap_or(default);
        if keys.contains(&key) {
            return Ok(key);
        }
        let cause = match wanted {
            Some(name) => format!("the manifest has no component `{name}`"),
            None => "the manifest has several components".into(),
        };
        Err(Error::input(
            cause,
            format!("pass --component with one of {}", keys.join(", ")),
        ))
    }
}

fn serves(component: &Component, platform: &str) -> bool {
    component
        .artifacts
        .iter()
        .any(|artifact| artifact.platform == platform)
}

fn arm_variants(component: &Component) -> Vec<&'static str> {
    let mut variants = Vec::new();
    if serves(component, SBSA) {
        variants.push("sbsa");
    }
    if serves(component, TEGRA) {
        variants.push("tegra");
    }
    variants
}

/// When to use an archive. One for every platform gives way to those for particular ones.
fn selector(component: &Component, artifact: &Artifact) -> Option<String> {
    let is_general =
        |artifact: &Artifact| ["source", "linux-all"].contains(&artifact.platform.as_str());
    if is_general(artifact) && !component.artifacts.iter().all(is_general) {
        return None;
    }
    let platform = platform_selector(&artifact.platform, serves(component, TEGRA))?;
    let Some(cuda) = &artifact.cuda else {
        return Some(platform.to_owned());
    };
    let release = format!(r#"str(cuda_compiler_version).startswith("{cuda}")"#);
    if platform.contains(" or ") {
        Some(format!("({platform}) and {release}"))
    } else {
        Some(format!("{platform} and {release}"))
    }
}
