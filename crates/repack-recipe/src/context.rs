//! What both front ends are given, and what they give back.

use rattler_conda_types::Subdir;

use crate::extension::Extension;
use crate::format::Format;
use crate::plan::{Plan, Source};
use crate::problem::{Problem, Result};
use crate::request::RenderRequest;
use crate::text::TextFile;
use crate::variant::Variant;
use crate::variants::VariantConfig;

/// What a front end needs to evaluate one row.
pub(crate) struct Context<'a> {
    pub request: &'a RenderRequest<'a>,
    pub file: &'a TextFile,
    pub format: Format,
    pub config: &'a VariantConfig,
    pub target: Subdir,
}

impl Context<'_> {
    pub fn is_cross(&self) -> bool {
        self.target != self.request.build_platform
    }

    /// The row's values for the keys that the recipe marks as alternatives.
    pub fn alternative(&self, extension: &Extension, variant: &Variant) -> Result<Variant> {
        let mut alternative = Variant::new();
        for key in &extension.alternatives {
            let Some(value) = variant.get(key) else {
                let line = self
                    .file
                    .first_line(|line| line.trim_start().starts_with("alternatives:"));
                return Err(self
                    .file
                    .problem(line, format!("`{key}` is not a variant key"))
                    .remedy("list its values in the recipe's variant file"));
            };
            alternative.insert(key.clone(), value.clone());
        }
        Ok(alternative)
    }
}

/// One row of the matrix, evaluated.
pub(crate) struct Row {
    pub plan: Plan,
    /// The values that the shared part of the recipe uses. Rows that agree on them can share it.
    pub shared_values: Variant,
}

/// The sources of one row of the matrix, which it may have even if it is skipped.
pub(crate) struct VariantSources {
    pub sources: Vec<Source>,
    pub is_skipped: bool,
}

/// What a front end makes of one row of the matrix.
pub(crate) enum Evaluated {
    Row(Box<Row>),
    /// Points at the `skip` key that applies.
    Skipped(Problem),
    /// Jinja reads these, and they are not at hand.
    WantsSources(Vec<Source>),
}
