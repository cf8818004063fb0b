//! Finding a recipe's variant files, and reading them in order of rank.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rattler_conda_types::Subdir;

use crate::format::Format;
use crate::problem::{Problem, Result};
use crate::request::RenderRequest;
use crate::selector::Namespace;
use crate::text::TextFile;
use crate::v1;
use crate::variant::Variant;
use crate::variants::VariantConfig;

const CONDA_BUILD_CONFIG: &str = "conda_build_config.yaml";

/// The variant files as they read for one target platform.
pub(crate) struct VariantFiles {
    pub format: Format,
    pub target: Subdir,
    pub config: VariantConfig,
    pub warnings: BTreeSet<Problem>,
}

impl VariantFiles {
    /// For the platform that the request names, or else the files themselves, or else the build's.
    pub fn for_request(request: &RenderRequest, recipe: &TextFile) -> Result<Self> {
        let mut files = Self::read(
            request,
            recipe,
            request.target.unwrap_or(request.build_platform),
        )?;
        if request.target.is_none()
            && let Some(named) = files.config.values.get("target_platform")
        {
            let only = if let [only] = named.as_slice() {
                only.parse().ok()
            } else {
                None
            };
            let Some(target) = only else {
                let cause = format!("the variant files give `target_platform` as {named:?}");
                return Err(
                    Problem::new(request.recipe, cause).remedy("choose one with --target-platform")
                );
            };
            // Their selectors depend on the platform.
            files = Self::read(request, recipe, target)?;
        }
        files.config.values.remove("target_platform");
        Ok(files)
    }

    pub fn read(request: &RenderRequest, recipe: &TextFile, target: Subdir) -> Result<Self> {
        // rattler-build records `noarch` as a package's target, but builds it for the machine at hand.
        let target = match target {
            Subdir::NoArch => request.build_platform,
            other => other,
        };
        let format = Format::of(&recipe.path, &recipe.text);
        let mut config = match format {
            Format::CondaBuild => VariantConfig::defaults(target),
            Format::RattlerBuild => VariantConfig::default(),
        };
        let defaults: Variant = config
            .values
            .iter()
            .map(|(key, values)| (key.clone(), values[0].clone()))
            .collect();
        let namespace = Namespace::new(target, request.build_platform, request.environ, &defaults);
        let mut warnings = BTreeSet::new();
        for path in paths(request, recipe, format) {
            let file = TextFile::read(&path)?;
            if format == Format::RattlerBuild && !path.ends_with(CONDA_BUILD_CONFIG) {
                v1::read_variants(&mut config, &file, target, request.build_platform)?;
            } else {
                config.read(&file, &namespace)?;
            }
            warnings.extend(file.into_warnings());
        }
        Ok(Self {
            format,
            target,
            config,
            warnings,
        })
    }
}

/// By rising rank.
fn paths(request: &RenderRequest, recipe: &TextFile, format: Format) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    if format == Format::CondaBuild {
        for folder in request.config_folders {
            paths.push(folder.join(CONDA_BUILD_CONFIG));
        }
    }
    paths.push(recipe.folder().join(CONDA_BUILD_CONFIG));
    if format == Format::RattlerBuild {
        paths.push(recipe.folder().join("variants.yaml"));
    }
    paths.retain(|path| path.is_file());
    paths.extend_from_slice(request.variant_files);
    paths
}
