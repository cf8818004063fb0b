//! What a caller asks to have rendered.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rattler_conda_types::Subdir;

use crate::plan::{Origin, Plan, Source};
use crate::variants::VariantFilter;

/// What to render.
#[derive(Debug, Clone, Copy)]
pub struct RenderRequest<'a> {
    /// A `meta.yaml` or `recipe.yaml`.
    pub recipe: &'a Path,
    /// Folders whose `conda_build_config.yaml` ranks below the recipe's own.
    pub config_folders: &'a [PathBuf],
    /// Variant files that rank above the recipe's own.
    pub variant_files: &'a [PathBuf],
    /// Narrow the matrix.
    pub filters: &'a [VariantFilter],
    /// Whether a filter for a key that this recipe lacks is ignored.
    pub one_of_many: bool,
    /// By default the variant files' `target_platform`, or else the build platform.
    pub target: Option<Subdir>,
    /// The platform that runs the build.
    pub build_platform: Subdir,
    /// The environment variables that the recipe sees.
    pub environ: &'a BTreeMap<String, String>,
    /// The lints that a recipe may allow.
    pub lints: &'a [&'a str],
    /// The answers to an earlier rendering's [`Rendered::wanted_sources`](crate::Rendered::wanted_sources).
    pub sources_at_hand: &'a [SourcesAtHand],
}

/// A recipe's sources in a folder, for its Jinja to read.
#[derive(Debug, Clone)]
pub struct SourcesAtHand {
    pub sources: Vec<Source>,
    pub folder: PathBuf,
    /// For each source, the commit that was checked out.
    pub commits: Vec<Option<String>>,
    /// `GIT_DESCRIBE_TAG` and its kin.
    pub git_variables: BTreeMap<String, String>,
}

impl SourcesAtHand {
    /// A branch may move before the build, which must get the commit that gave the package its version.
    pub(crate) fn pin_commits(&self, plan: &mut Plan) {
        let own_steps = plan.outputs.iter_mut().map(|output| &mut output.step);
        for step in plan.stages.iter_mut().chain(own_steps) {
            for (source, commit) in step.sources.iter_mut().zip(&self.commits) {
                if let (Origin::Git { revision, .. }, Some(commit)) = (&mut source.origin, commit) {
                    *revision = Some(commit.clone());
                }
            }
        }
    }
}

impl<'a> RenderRequest<'a> {
    /// For all of the recipe's own variants, on `build_platform`.
    pub fn new(
        recipe: &'a Path,
        build_platform: Subdir,
        environ: &'a BTreeMap<String, String>,
    ) -> Self {
        Self {
            recipe,
            config_folders: &[],
            variant_files: &[],
            filters: &[],
            one_of_many: false,
            target: None,
            build_platform,
            environ,
            lints: &[],
            sources_at_hand: &[],
        }
    }

    /// On linux-64, with no variables.
    #[cfg(test)]
    pub(crate) fn plain(recipe: &'a Path) -> Self {
        static NO_VARIABLES: BTreeMap<String, String> = BTreeMap::new();
        Self::new(recipe, Subdir::Linux64, &NO_VARIABLES)
    }
}
