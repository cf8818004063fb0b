//! A recipe for one component of a manifest, covering all of its archives.

use std::collections::BTreeSet;

use serde_json::json;

use crate::draft::{Draft, fill, package_name};
use crate::error::Error;
use crate::manifest::{Artifact, Manifest};

/// conda's `linux-aarch64` is both of NVIDIA's ARM platforms; `arm_variant_type` tells them apart.
fn platform_selector(platform: &str, has_tegra: bool) -> Option<&'static str> {
    Some(match platform {
        "linux-x86_64" => "linux64",
        "linux-ppc64le" => "ppc64le",
        "linux-sbsa" if has_tegra => r#"aarch64 and arm_variant_type == "sbsa""#,
        "linux-sbsa" => "aarch64",
        "linux-aarch64" => r#"aarch64 and arm_variant_type == "tegra""#,
        "windows-x86_64" => "win64",
        "windows-arm64" => "win and arm64",
        "linux-all" => "linux",
        "source" => "linux or win",
        _ => return None,
    })
}

impl Manifest {
    /// `component` may be left out if the manifest has only one, or one named like its product.
    pub fn draft(
        &self,
        component: Option<&str>,
        base_url: &str,
        name: Option<&str>,
    ) -> Result<Draft, Error> {
        let only = self
            .components
            .keys()
            .next()
            .filter(|_| self.components.len() == 1);
        let key = component
            .or(only.map(String::as_str))
            .unwrap_or(&self.product);
        let unknown = || {
            let cause = component.map_or("the manifest has several components".into(), |name| {
                format!("the manifest has no component `{name}`")
            });
            Error::input(
                cause,
                format!(
                    "pass --component with one of {}",
                    Vec::from_iter(self.components.keys().cloned()).join(", ")
                ),
            )
        };
        let component = self.components.get(key).ok_or_else(unknown)?;
        let has = |platform: &str| {
            component
                .artifacts
                .iter()
                .any(|artifact| artifact.platform == platform)
        };
        let is_general =
            |artifact: &Artifact| ["source", "linux-all"].contains(&artifact.platform.as_str());
        let has_specific = !component.artifacts.iter().all(is_general);
        let (mut sources, mut covered, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for artifact in &component.artifacts {
            let Some(platform) = platform_selector(&artifact.platform, has("linux-aarch64"))
                .filter(|_| !(is_general(artifact) && has_specific))
            else {
                notes.push(format!(
                    "the archive for {} is left out: it has no conda platform of its own",
                    artifact.platform
                ));
                continue;
            };
            let selector = match &artifact.cuda {
                Some(cuda) if platform.contains(" or ") => {
                    format!(r#"({platform}) and str(cuda_compiler_version).startswith("{cuda}")"#)
                }
                Some(cuda) => {
                    format!(r#"{platform} and str(cuda_compiler_version).startswith("{cuda}")"#)
                }
                None => platform.to_owned(),
            };
            sources.push(json!({ "selector": selector, "path": artifact.relative_path.replace(&component.version, "{{ version }}"), "sha256": artifact.sha256 }));
            covered.push(selector);
        }
        notes.push(
            "a manifest names no dependencies; the first build reports each library that `run` must supply".into(),
        );
        let name = package_name(name.unwrap_or(key));
        let majors = BTreeSet::from_iter(
            component
                .artifacts
                .iter()
                .filter_map(|artifact| artifact.cuda.as_ref()),
        );
        let arm_variants = Vec::from_iter(
            [("linux-sbsa", "sbsa"), ("linux-aarch64", "tegra")]
                .into_iter()
                .filter(|(platform, _)| has(platform))
                .map(|(_, variant)| variant),
        );
        let context = json!({
            "name": name, "version": component.version, "base_url": base_url.trim_end_matches('/').replace(['{', '}', '#', '"', ' ', '\n', '\\'], ""),
            "sources": sources, "covered": covered, "notes": notes, "majors": majors, "arm_variants": arm_variants, "has_tegra": has("linux-aarch64"),
            "summary": component.title, "license": format!("LicenseRef-{}", package_name(&component.license)),
        });
        let mut files = vec![(
            "meta.yaml",
            fill(include_str!("redist.meta.yaml"), context.clone())?,
        )];
        let variants = fill(include_str!("redist.variants.yaml"), context)?;
        files.extend((!variants.is_empty()).then_some(("conda_build_config.yaml", variants)));
        Ok(Draft { name, files, notes })
    }
}
