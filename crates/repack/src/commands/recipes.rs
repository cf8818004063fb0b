//! From the recipe options of `build` and `render` to jobs.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use rattler_conda_types::Subdir;
use repack_audit::Lint;
use repack_build::PlanSecrets;
use repack_http::Secrets;
use repack_recipe::{Job, Problem, RenderRequest, Rendered, VariantFilter};

use crate::context::Context;
use crate::guard::within_limits;
use crate::output;

#[derive(clap::Args)]
pub struct Selection {
    /// A path, a folder of recipes, a name under ./recipes or a name in the built-in catalog
    #[arg(required = true, value_name = "RECIPE")]
    pub recipes: Vec<PathBuf>,
    /// Keep the variants that have this value; cuda12 is short for cuda_compiler_version=12; repeatable
    #[arg(long = "variant", value_name = "KEY=VALUE")]
    pub filters: Vec<VariantFilter>,
    /// A variant file, as in conda-build; repeatable
    #[arg(short = 'm', long = "variant-config-files", value_name = "FILE")]
    pub variant_files: Vec<PathBuf>,
    /// The platform that the packages are for [default: this machine's]
    #[arg(long, value_name = "SUBDIR")]
    pub target_platform: Option<Subdir>,
    /// Treat warnings about the recipe as errors
    #[arg(long)]
    pub strict: bool,
}

/// A request for all of a recipe's own variants.
pub fn request<'a>(recipe: &'a Path, context: &'a Context) -> Result<RenderRequest<'a>> {
    let build_platform = Subdir::current().context("conda has no packages for this machine")?;
    Ok(RenderRequest {
        recipe,
        config_folders: &[],
        variant_files: &[],
        filters: &[],
        one_of_many: false,
        target: None,
        build_platform,
        environ: &context.environ,
        lints: Lint::NAMES,
    })
}

/// Unlike the library's function, it survives any recipe.
pub fn render(request: &RenderRequest) -> Result<Rendered> {
    Ok(within_limits(request.recipe, || {
        repack_recipe::render(request)
    })??)
}

impl Selection {
    /// In the order of the arguments. Their secrets are masked in every later message.
    pub fn jobs(&self, context: &Context) -> Result<Vec<Job>> {
        let mut recipes = Vec::new();
        for argument in &self.recipes {
            recipes.extend(context.catalog.find(argument)?);
        }
        let config_folders: Vec<_> = dirs::home_dir()
            .into_iter()
            .chain([PathBuf::new()])
            .collect();
        let mut jobs = Vec::new();
        for recipe in &recipes {
            let rendered = render(&RenderRequest {
                config_folders: &config_folders,
                variant_files: &self.variant_files,
                filters: &self.filters,
                one_of_many: recipes.len() > 1,
                target: self.target_platform,
                ..request(recipe, context)?
            })?;
            for job in &rendered.jobs {
                for plan in [&job.preferred].into_iter().chain(&job.fallbacks) {
                    output::mask_from_now_on(
                        &PlanSecrets::new(plan, &context.environ, &Secrets::new()).in_metadata,
                    );
                }
            }
            self.warn(&rendered.warnings)?;
            if rendered.jobs.is_empty() {
                let recipe = context.catalog.argument_for(recipe);
                output::message(format!(
                    "skipped: {recipe} has nothing to build for this platform and these variants"
                ));
                for skip in &rendered.skips {
                    output::message(skip);
                }
            }
            jobs.extend(rendered.jobs);
        }
        Ok(jobs)
    }

    fn warn(&self, problems: &[Problem]) -> Result<()> {
        let warnings: Vec<_> = problems
            .iter()
            .map(|problem| output::explained(problem))
            .collect();
        if self.strict && !warnings.is_empty() {
            bail!("{}\n  --strict makes that an error", warnings.join("\n"));
        }
        for warning in warnings {
            output::warning(warning);
        }
        Ok(())
    }
}

/// Such as `key=1, other=2`.
pub fn pairs<'a>(values: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    output::joined(
        values
            .into_iter()
            .map(|(key, value)| format!("{key}={value}")),
        ", ",
    )
}
