//! Every source that a recipe can name, on any platform: what updating it has to cover.

use rattler_conda_types::Subdir;

use crate::context::Context;
use crate::plan::Source;
use crate::problem::Result;
use crate::request::RenderRequest;
use crate::text::TextFile;
use crate::variant::Variant;
use crate::variant_files::VariantFiles;
use crate::{meta, v1, variants};

const PLATFORMS: [Subdir; 4] = [
    Subdir::Linux64,
    Subdir::LinuxAarch64,
    Subdir::LinuxPpc64le,
    Subdir::Win64,
];

/// Sources by platform, variant and position.
pub type Survey = std::collections::BTreeMap<(Subdir, Variant, usize), Source>;

/// Reads `text` as if it were the request's recipe. Variants in which the sources make no sense are left out.
pub fn survey(request: &RenderRequest, text: &str) -> Result<Survey> {
    let (file, is_v1) = (
        TextFile::new(request.recipe, text),
        request.recipe.ends_with("recipe.yaml"),
    );
    let (mut found, mut problem) = (Survey::new(), None);
    for target in PLATFORMS {
        let mut config = VariantFiles::read(request, &file, target)?.config;
        // A feedstock gets these from conda-forge's pinning, which is not beside its recipe.
        let releases =
            (10..16).flat_map(|major| (0..10).map(move |minor| format!("{major}.{minor}")));
        let likely = releases
            .filter(|release| release.ends_with(".0") || text.contains(&format!("\"{release}\"")));
        config
            .values
            .entry("cuda_compiler_version".into())
            .or_insert(likely.collect());
        config
            .values
            .entry("arm_variant_type".into())
            .or_insert(vec!["sbsa".into(), "tegra".into()]);
        let rows = variants::rows(
            &config,
            request.filters,
            false,
            |key| text.contains(key) || key == "python",
            request.recipe,
        )?;
        let context = Context {
            request,
            file: &file,
            config: &config,
            target,
        };
        for mut variant in rows {
            variant.insert("target_platform".into(), target.to_string());
            let sources = match is_v1 {
                true => v1::evaluate(&context, &variant).map(|row| {
                    row.iter()
                        .flat_map(|row| row.plan.steps())
                        .flat_map(|step| step.sources.clone())
                        .collect()
                }),
                false => meta::sources(&context, &variant),
            };
            match sources {
                Ok(sources) => found.extend(
                    sources
                        .into_iter()
                        .enumerate()
                        .map(|(index, source)| ((target, variant.clone(), index), source)),
                ),
                Err(error) => problem = problem.or(Some(error)),
            }
        }
    }
    problem.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}
