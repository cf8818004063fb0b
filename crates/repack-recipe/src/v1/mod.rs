//! The `recipe.yaml` front end: the one adapter around `rattler_build_recipe`.

mod output;
mod step;
mod unsupported;
mod variants;

use rattler_build_recipe::{ParseError, RenderConfig, RenderError, stage0, stage1};

use crate::context::{Context, Row};
use crate::extension::Extension;
use crate::plan::{Plan, Step};
use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::text::Lines;
use crate::variant::Variant;
use crate::{order, yaml};
pub(crate) use variants::read_variants;

/// The recipe for one variant, or `None` if it skips that variant.
pub(crate) fn evaluate(context: &Context, variant: &Variant) -> Result<Option<Row>> {
    let file = context.file;
    // The library takes a selector for a comment, which would silently keep the line.
    if let Some((line, _)) = file
        .lines()
        .0
        .iter()
        .find(|(_, line)| line.contains("# [") && crate::selector::split(line).1.is_some())
    {
        file.warn(
            file.problem(*line, "a selector has no effect in recipe.yaml")
                .remedy("write `if:` and `then:`"),
        );
    }
    let recipes = render(context, variant)?;
    let Some(first) = recipes.first() else {
        return Ok(None);
    };
    let alternative = context.alternative(&extension(context, first)?, variant)?;
    let (mut stages, mut outputs) = (Vec::new(), Vec::new());
    let mut shared_values = alternative.clone();
    for recipe in &recipes {
        let cache = recipe.inherits_from.as_ref().and_then(|from| {
            recipe
                .staging_caches
                .iter()
                .find(|cache| cache.name == from.cache_name)
        });
        if let Some(cache) =
            cache.filter(|cache| !stages.iter().any(|stage: &Step| stage.name == cache.name))
        {
            stages.push(step::stage(context, variant, cache, recipe)?);
        }
        let stage =
            cache.and_then(|cache| stages.iter().position(|stage| stage.name == cache.name));
        let mut output = output::convert(
            context,
            variant,
            recipe,
            stage,
            &extension(context, recipe)?,
        )?;
        output.hashed_variant.extend(alternative.clone());
        shared_values.extend(
            output
                .hashed_variant
                .clone()
                .into_iter()
                .filter(|(key, _)| variant.contains_key(key)),
        );
        outputs.push(output);
    }
    let outputs = order::sort(outputs).map_err(|cause| {
        Problem::new(&file.path, cause)
            .remedy("rename an output, or remove one of the requirements")
    })?;
    let name = first.package.name.as_normalized().to_owned();
    let plan = Plan {
        recipe: file.path.clone(),
        name,
        target: context.target,
        selection: Variant::new(),
        alternative,
        stages,
        outputs,
    };
    Ok(Some(Row {
        plan,
        shared_values,
    }))
}

fn render(context: &Context, variant: &Variant) -> Result<Vec<stage1::Recipe>> {
    let file = context.file;
    // Our reader has limits on size and depth, and the library has none.
    yaml::parse(file, &file.lines())?;
    let explain = |error: ParseError| match error {
        ParseError::IoError { .. } => Problem::new(&file.path, error),
        _ => file
            .problem(error.span().start().map_or(1, |start| start.line()), &error)
            .remedy("recipe.yaml follows CEP 13 and CEP 14"),
    };
    let parsed = stage0::parse_recipe_or_multi_from_source(&file.text).map_err(explain)?;
    let variants = variants::typed(variant, context.config);
    let settings = RenderConfig::new()
        .with_experimental(true)
        .with_recipe_path(&file.path)
        .with_target_platform(context.target)
        .with_host_platform(context.target)
        .with_build_platform(context.request.build_platform);
    let rendered =
        rattler_build_recipe::render_recipe_with_variant_config(&parsed, &variants, settings)
            .map_err(|error| match error {
                RenderError::Parse(error) => explain(error),
                other => Problem::new(&file.path, other),
            })?;
    let with_variant = |rendered: rattler_build_recipe::RenderedVariant| stage1::Recipe {
        used_variant: rendered.variant,
        ..rendered.recipe
    };
    Ok(rendered
        .into_iter()
        .map(with_variant)
        .filter(|recipe| !recipe.build.skip)
        .collect())
}

/// The library keeps no positions in `extra`, so problems point at the line of `repack:`.
fn extension(context: &Context, recipe: &stage1::Recipe) -> Result<Extension> {
    let file = context.file;
    let line = file
        .text
        .lines()
        .position(|line| line.trim() == "repack:")
        .unwrap_or(0)
        + 1;
    let text =
        serde_yaml::to_string(&recipe.extra.extra).map_err(|error| file.problem(line, error))?;
    let node = yaml::parse(
        file,
        &Lines(text.lines().map(|text| (line, text.to_owned())).collect()),
    )?;
    Extension::read(&Section::new(file, "extra", &node)?, context.request.lints)
}
