//! Every source that a recipe can name, on any platform: what updating it has to cover.

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::Subdir;

use crate::context::{Context, Evaluated, VariantSources};
use crate::format::Format;
use crate::plan::Source;
use crate::problem::Result;
use crate::request::RenderRequest;
use crate::text::TextFile;
use crate::variant::Variant;
use crate::variant_files::VariantFiles;
use crate::variants::VariantConfig;
use crate::{meta, nesting, v1, variants};

const PLATFORMS: [Subdir; 4] = [
    Subdir::Linux64,
    Subdir::LinuxAarch64,
    Subdir::LinuxPpc64le,
    Subdir::Win64,
];

/// What identifies a source across edits of the recipe's text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourcePlace {
    /// The target platform.
    pub platform: Subdir,
    /// Every variant key, used or not.
    pub variant: BTreeMap<String, String>,
    /// Among the sources of that platform and variant.
    pub position: usize,
}

/// Sources by platform, variant and position.
pub type Survey = BTreeMap<SourcePlace, Source>;

/// Reads `text` as if it were the request's recipe. Variants in which the sources make no sense are left out.
pub fn survey(request: &RenderRequest, text: &str) -> Result<Survey> {
    let file = TextFile::new(request.recipe, text);
    nesting::check_expressions(&file)?;
    let mut found = Survey::new();
    let mut skipped = Survey::new();
    let mut first_problem = None;
    for platform in PLATFORMS {
        let VariantFiles {
            format, mut config, ..
        } = VariantFiles::read(request, &file, platform)?;
        add_likely_values(&mut config, text);
        let context = Context {
            request,
            file: &file,
            format,
            config: &config,
            target: platform,
        };
        let is_mentioned = |key: &str| text.contains(key) || key == "python";
        for mut variant in variants::rows(
            &config,
            request.filters,
            false,
            is_mentioned,
            request.recipe,
        )? {
            variant.insert("target_platform".into(), platform.to_string());
            let VariantSources {
                sources,
                is_skipped,
            } = match sources_of(&context, &variant) {
                Ok(read) => read,
                Err(problem) => {
                    first_problem.get_or_insert(problem);
                    continue;
                }
            };
            let survey = if is_skipped { &mut skipped } else { &mut found };
            for (position, source) in sources.into_iter().enumerate() {
                let place = SourcePlace {
                    platform,
                    variant: variant.clone(),
                    position,
                };
                survey.insert(place, source);
            }
        }
    }
    add_skipped(&mut found, skipped);
    match first_problem {
        Some(problem) if found.is_empty() => Err(problem),
        _ => Ok(found),
    }
}

/// A skipped variant counts only for a file of its own: a line without a selector is not meant for it.
fn add_skipped(found: &mut Survey, skipped: Survey) {
    let mut built = BTreeSet::new();
    for checksum in found.values().flat_map(|source| &source.checksums) {
        built.insert(checksum.hex.clone());
    }
    for (place, source) in skipped {
        let is_built = source
            .checksums
            .iter()
            .any(|checksum| built.contains(&checksum.hex));
        if !is_built {
            found.insert(place, source);
        }
    }
}

/// A feedstock gets these keys from conda-forge's pinning, which is not beside its recipe.
fn add_likely_values(config: &mut VariantConfig, recipe: &str) {
    let mut cuda_releases = Vec::new();
    for major in 10..16 {
        for minor in 0..10 {
            let release = format!("{major}.{minor}");
            if minor == 0 || recipe.contains(&format!("\"{release}\"")) {
                cuda_releases.push(release);
            }
        }
    }
    let values = &mut config.values;
    values
        .entry("cuda_compiler_version".into())
        .or_insert(cuda_releases);
    values
        .entry("arm_variant_type".into())
        .or_insert(vec!["sbsa".into(), "tegra".into()]);
}

fn sources_of(context: &Context, variant: &Variant) -> Result<VariantSources> {
    if context.format == Format::CondaBuild {
        return meta::sources(context, variant);
    }
    let Evaluated::Row(row) = v1::evaluate(context, variant)? else {
        return Ok(VariantSources {
            sources: Vec::new(),
            is_skipped: true,
        });
    };
    let sources = row.plan.steps().flat_map(|step| step.sources.clone());
    Ok(VariantSources {
        sources: sources.collect(),
        is_skipped: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Origin;

    #[test]
    fn a_source_sees_the_packages_name_and_version() {
        let request = RenderRequest::plain("meta.yaml".as_ref());
        let text = "package:\n  name: tiny\n  version: 1.2\nsource:\n  url: file:///{{ PKG_NAME }}-{{ PKG_VERSION }}.zip";
        let (_, source) = survey(&request, text).unwrap().pop_first().unwrap();
        let url = "file:///tiny-1.2.zip".to_owned();
        assert_eq!(source.origin, Origin::Urls(vec![url]));
    }

    #[test]
    fn the_limit_on_operators_holds() {
        let request = RenderRequest::plain("meta.yaml".as_ref());
        let text = format!("a: {{{{ {}1 }}}}", "1+".repeat(501));
        let problem = survey(&request, &text).unwrap_err().to_string();
        assert!(problem.contains("limit of 500 operators"), "{problem}");
    }
}
