//! What a caller asks to have rendered.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rattler_conda_types::Subdir;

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
}
