//! The `recipe.yaml` front end: the one adapter around `rattler_build_recipe`.

mod contents_test;
mod globs;
mod output;
mod script;
mod source;
mod step;
mod test;
mod unsupported;
mod variants;

use rattler_build_recipe::{ParseError, RenderConfig, RenderError, stage0, stage1};

use crate::context::{Context, Evaluated, Row};
use crate::extension::Extension;
use crate::plan::{Plan, Step};
use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::text::{Line, Lines, TextFile};
use crate::variant::Variant;
use crate::{order, selector, yaml};
pub use source::stays_whole;
pub(crate) use variants::{read_variants, typed_value};

/// The recipe for one variant.
pub(crate) fn evaluate(context: &Context, variant: &Variant) -> Result<Evaluated> {
    let file = context.file;
    warn_of_selectors(file);
    let parsed = parse(file)?;
    let recipes = render(context, variant, &parsed)?;
    let Some(first) = recipes.first() else {
        let skip = unsupported::problem_at(file, "skip", "holds");
        return Ok(Evaluated::Skipped(skip));
    };
    let alternative = context.alternative(&extension(context, first)?, variant)?;
    let mut stages = Vec::new();
    let mut outputs = Vec::new();
    let mut shared_values = alternative.clone();
    for recipe in &recipes {
        let stage = add_stage(&mut stages, context, variant, recipe)?;
        let extension = extension(context, recipe)?;
        let mut output = output::convert(context, variant, recipe, stage, &extension)?;
        output.hashed_variant.extend(alternative.clone());
        shared_values.extend(output.hashed_variant.clone());
        outputs.push(output);
    }
    // The hash also holds exact pins on siblings, which are no variant keys.
    shared_values.retain(|key, _| variant.contains_key(key));
    let outputs = order::sort(outputs, &stages).map_err(|cause| {
        Problem::new(&file.path, cause)
            .remedy("rename an output, or remove one of the requirements")
    })?;
    let plan = Plan {
        recipe: file.path.clone(),
        format: Some(context.format),
        conventions: context.format.into(),
        name: first.package.name.as_normalized().to_owned(),
        main_package: Plan::main_package_of(first.package.name.as_normalized()),
        target: context.target,
        selection: Variant::new(),
        alternative,
        stages,
        outputs,
    };
    Ok(Evaluated::Row(Box::new(Row {
        plan,
        shared_values,
    })))
}

/// The library takes a selector for a comment, which would silently keep the line.
fn warn_of_selectors(file: &TextFile) {
    let has_selector =
        |line: &str| line.contains("# [") && selector::split(line).selector.is_some();
    if let Some(index) = file.text.lines().position(has_selector) {
        let problem = file.problem(index + 1, "a selector has no effect in recipe.yaml");
        file.warn(problem.remedy("write `if:` and `then:`"));
    }
}

/// The index of the staging output that `recipe` inherits from, which is added if it is new.
fn add_stage(
    stages: &mut Vec<Step>,
    context: &Context,
    variant: &Variant,
    recipe: &stage1::Recipe,
) -> Result<Option<usize>> {
    let Some(parent) = &recipe.inherits_from else {
        return Ok(None);
    };
    let Some(cache) = recipe
        .staging_caches
        .iter()
        .find(|cache| cache.name == parent.cache_name)
    else {
        return Ok(None);
    };
    if let Some(known) = stages.iter().position(|stage| stage.name == cache.name) {
        return Ok(Some(known));
    }
    stages.push(step::stage(context, variant, cache, recipe)?);
    Ok(Some(stages.len() - 1))
}

fn parse(file: &TextFile) -> Result<stage0::Recipe> {
    // Our reader has limits on size and depth, and the library has none.
    yaml::parse(file, &file.lines())?;
    stage0::parse_recipe_or_multi_from_source(&file.text).map_err(|error| explain(file, error))
}

/// The outputs that the variant does not skip, as the library evaluates them.
fn render(
    context: &Context,
    variant: &Variant,
    parsed: &stage0::Recipe,
) -> Result<Vec<stage1::Recipe>> {
    let file = context.file;
    let variants = variants::typed(variant, context.config);
    let settings = RenderConfig::new()
        .with_experimental(true)
        .with_recipe_path(&file.path)
        .with_target_platform(context.target)
        .with_host_platform(context.target)
        .with_build_platform(context.request.build_platform);
    let rendered =
        rattler_build_recipe::render_recipe_with_variant_config(parsed, &variants, settings)
            .map_err(|error| match error {
                RenderError::Parse(error) => explain(file, error),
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

fn explain(file: &TextFile, error: ParseError) -> Problem {
    if let ParseError::IoError { .. } = error {
        return Problem::new(&file.path, error);
    }
    let line = error.span().start().map_or(1, |start| start.line());
    let remedy = if matches!(error, ParseError::JinjaError { .. }) {
        "correct the expression; define its variables under `context`, or pass the variant file that sets them with -m"
    } else {
        "recipe.yaml follows CEP 13 and CEP 14"
    };
    file.problem(line, &error).remedy(remedy)
}

/// The library keeps no positions in `extra`, so problems point at the line of `repack:`.
fn extension(context: &Context, recipe: &stage1::Recipe) -> Result<Extension> {
    let file = context.file;
    let line = file.first_line(|line| line.trim() == "repack:");
    let text =
        serde_yaml::to_string(&recipe.extra.extra).map_err(|error| file.problem(line, error))?;
    let lines: Lines = text.lines().map(|text| Line::new(line, text)).collect();
    let node = yaml::parse(file, &lines)?;
    Extension::read(&Section::new(file, "extra", &node)?, context.request.lints)
}
