//! From the recipe options of `build` and `render` to jobs.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_audit::Lint;
use repack_build::JobSecrets;
use repack_error::Hinted;
use repack_http::Secrets;
use repack_recipe::{Alternatives, Plan, Problem, RenderRequest, Rendered, VariantFilter};

use crate::context::{self, Context};
use crate::guard::within_limits;
use crate::network::Network;
use crate::{machine, output};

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
    Ok(RenderRequest {
        lints: Lint::NAMES,
        ..RenderRequest::new(recipe, machine::platform()?, &context.environ)
    })
}

/// Unlike the library's function, it survives any recipe.
pub fn render(request: &RenderRequest) -> Result<Rendered> {
    Ok(within_limits(request.recipe, || {
        repack_recipe::render(request)
    })??)
}

/// Renders again, once the sources that the recipe reads are at hand.
fn render_with_sources(
    request: &RenderRequest,
    context: &Context,
    network: &Network,
) -> Result<Rendered> {
    let mut rendered = render(request)?;
    if rendered.wanted_sources.is_empty() {
        return Ok(rendered);
    }
    let session = context.session(network, None)?;
    let budget = context::budget(None);
    let mut held = Vec::new();
    while !rendered.wanted_sources.is_empty() {
        for plan in &rendered.wanted_sources {
            mask_secrets(plan, context);
            let sources =
                repack_build::bring_to_hand(plan, &session.services, &budget, &session.task);
            held.push(sources.map_err(|error| not_at_hand(error, plan, network))?);
        }
        let sources_at_hand: Vec<_> = held.iter().map(|held| held.at_hand.clone()).collect();
        rendered = render(&RenderRequest {
            sources_at_hand: &sources_at_hand,
            ..*request
        })?;
    }
    Ok(rendered)
}

fn not_at_hand(error: repack_build::Error, plan: &Plan, network: &Network) -> anyhow::Error {
    if !network.offline || !matches!(error, repack_build::Error::Unreachable(_)) {
        return error.into();
    }
    let place = &plan.stages[0].sources[0].location;
    let cause =
        format!("{place}: Jinja reads the sources, which are neither local nor in the cache");
    Hinted::new(
        cause,
        "`render --solve` and `build` fetch them, unless --offline",
    )
    .into()
}

fn mask_secrets(plan: &Plan, context: &Context) {
    let secrets = JobSecrets::new(
        std::slice::from_ref(plan),
        &context.environ,
        &Secrets::new(),
    );
    output::mask_from_now_on(&secrets.in_metadata);
}

impl Selection {
    /// In the order of the arguments. Their secrets are masked in every later message.
    pub fn jobs(&self, context: &Context, network: &Network) -> Result<Vec<Alternatives>> {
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
            let request = RenderRequest {
                config_folders: &config_folders,
                variant_files: &self.variant_files,
                filters: &self.filters,
                one_of_many: recipes.len() > 1,
                target: self.target_platform,
                ..request(recipe, context)?
            };
            let rendered = render_with_sources(&request, context, network)?;
            for job in &rendered.jobs {
                for plan in [&job.preferred].into_iter().chain(&job.fallbacks) {
                    mask_secrets(plan, context);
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
