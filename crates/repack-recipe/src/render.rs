//! The entry point: variant files, then one evaluation of the recipe for each row.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rattler_conda_types::Version;

use crate::context::{Context, Evaluated, Row};
use crate::folder::RecipeFolder;
use crate::format::Format;
use crate::mentions::Mentions;
use crate::plan::{Alternatives, Output, Plan, Source, Step};
use crate::problem::{Problem, Result};
use crate::request::RenderRequest;
use crate::text::TextFile;
use crate::usage::Usage;
use crate::variant::Variant;
use crate::variant_files::VariantFiles;
use crate::{collisions, jobs, meta, nesting, v1, variants};

/// Starts a rendered `meta.yaml`, before the path of its original.
pub const RENDERED_FROM: &str = "# Rendered from ";

/// A rendered recipe.
#[derive(Debug)]
pub struct Rendered {
    /// Empty if the recipe skips every variant.
    pub jobs: Vec<Alternatives>,
    /// Each once, whatever the number of variants.
    pub warnings: Vec<Problem>,
    /// The `skip` keys that left variants out.
    pub skips: Vec<Problem>,
    /// Plans of one stage, which has only sources. Jinja reads those, so there are no jobs until they are at hand.
    pub wanted_sources: Vec<Plan>,
}

/// The evaluated rows of the variant matrix, by their outcome.
#[derive(Default)]
struct Matrix {
    rows: Vec<Row>,
    skips: BTreeSet<Problem>,
    wanted_sources: Vec<Vec<Source>>,
}

/// The recipe file that `path` is or holds, directly or in a feedstock's `recipe` folder.
pub fn find_recipe(path: &Path) -> Option<PathBuf> {
    if path.is_file() {
        return Some(path.to_owned());
    }
    let found = [
        "meta.yaml",
        "recipe.yaml",
        "recipe/meta.yaml",
        "recipe/recipe.yaml",
    ]
    .into_iter()
    .map(|name| path.join(name))
    .find(|candidate| candidate.is_file())?;
    Some(original_of(&found).unwrap_or(found))
}

/// The recipe behind the rendered `meta.yaml` in a package's `info/recipe`.
fn original_of(rendered: &Path) -> Option<PathBuf> {
    let text = TextFile::read(rendered).ok()?.text;
    let original = text.lines().next()?.strip_prefix(RENDERED_FROM)?;
    Some(rendered.with_file_name(original)).filter(|original| original.is_file())
}

/// Evaluates a recipe for every variant that it can tell apart.
pub fn render(request: &RenderRequest) -> Result<Rendered> {
    let file = TextFile::read(request.recipe)?;
    nesting::check_expressions(&file)?;
    let VariantFiles {
        format,
        target,
        config,
        mut warnings,
    } = VariantFiles::for_request(request, &file)?;
    let context = Context {
        request,
        file: &file,
        format,
        config: &config,
        target,
    };
    let folder = RecipeFolder::of(&file);
    let mut usage = Usage::new(&folder, &config);

    let mentions = Mentions::of(&file, &folder);
    let Matrix {
        mut rows,
        skips,
        wanted_sources,
    } = evaluate_matrix(&context, &mentions, &mut usage)?;
    if !wanted_sources.is_empty() {
        rows.clear();
    }
    let wanted_sources = wanted_sources
        .into_iter()
        .map(|sources| plan_of_sources(&context, sources))
        .collect();

    if format == Format::CondaBuild {
        keep_newest_python_for_noarch(&mut rows);
    }
    collisions::keep_variants_apart(&mut rows, &mut usage, &context)?;
    let named = mentions.named(config.values.keys().map(String::as_str));
    for row in &mut rows {
        note_used_variant(&mut row.plan, &named, &mut usage, &context);
    }
    let jobs = jobs::group(rows, &config);

    warnings.extend(file.into_warnings());
    Ok(Rendered {
        jobs,
        warnings: warnings.into_iter().collect(),
        skips: skips.into_iter().collect(),
        wanted_sources,
    })
}

/// Every output gets the keys of all, since none can be rendered alone. `named` are those in the recipe's text.
fn note_used_variant(
    plan: &mut Plan,
    named: &BTreeSet<&str>,
    usage: &mut Usage,
    context: &Context,
) {
    let mut keys = named.clone();
    keys.insert("target_platform");
    for step in plan.steps() {
        keys.extend(usage.read_by_script(step, context.config.values.keys().map(String::as_str)));
    }
    for output in &mut plan.outputs {
        let values = output.step.variant.iter();
        let used = values.filter(|(key, _)| {
            keys.contains(key.as_str()) || output.hashed_variant.contains_key(*key)
        });
        let typed = used.map(|(key, text)| match context.format {
            Format::CondaBuild => (key.clone(), text.as_str().into()),
            Format::RattlerBuild => (key.clone(), v1::typed_value(key, text, context.config)),
        });
        output.used_variant = typed.collect();
    }
}

fn plan_of_sources(context: &Context, sources: Vec<Source>) -> Plan {
    Plan {
        recipe: context.file.path.clone(),
        format: Some(context.format),
        conventions: context.format.into(),
        name: "sources".into(),
        main_package: None,
        target: context.target,
        selection: Variant::new(),
        alternative: Variant::new(),
        stages: vec![Step {
            sources,
            ..Step::default()
        }],
        outputs: Vec::new(),
    }
}

/// conda-build builds a recipe of only noarch packages once, whatever Pythons the variant files list.
fn keep_newest_python_for_noarch(rows: &mut Vec<Row>) {
    let python = |row: &Row| {
        let value = row.plan.outputs.first()?.step.variant.get("python")?;
        let release = value.split(' ').next()?.trim_end_matches(".*");
        release.parse::<Version>().ok()
    };
    if rows
        .iter()
        .flat_map(|row| &row.plan.outputs)
        .all(Output::is_noarch)
    {
        let newest = rows.iter().map(python).max().flatten();
        rows.retain(|row| python(row) == newest);
    }
}

/// One row for each combination of the keys that matter.
///
/// Only a rendered recipe says which scripts it runs. If they use a key that the recipe's text
/// does not mention, the matrix is evaluated again with that key's values too.
fn evaluate_matrix(context: &Context, mentions: &Mentions, usage: &mut Usage) -> Result<Matrix> {
    let keys = context.config.values.keys();
    let mut expanded: BTreeSet<_> = keys.filter(|key| mentions.include(key)).cloned().collect();
    loop {
        let matrix = evaluate_rows(context, &expanded)?;
        let known = expanded.len();
        for Row { plan, .. } in &matrix.rows {
            for step in plan.steps() {
                expanded.extend(usage.values(step).into_keys());
            }
            for output in &plan.outputs {
                let hashed = output.hashed_variant.keys();
                expanded.extend(hashed.filter(|key| context.config.varies(key)).cloned());
            }
        }
        if expanded.len() == known {
            return Ok(matrix);
        }
    }
}

fn evaluate_rows(context: &Context, expanded: &BTreeSet<String>) -> Result<Matrix> {
    let request = context.request;
    let variants = variants::rows(
        context.config,
        request.filters,
        request.one_of_many,
        |key| expanded.contains(key),
        request.recipe,
    )?;
    let evaluate = match context.format {
        Format::CondaBuild => meta::evaluate,
        Format::RattlerBuild => v1::evaluate,
    };
    let mut matrix = Matrix::default();
    for mut variant in variants {
        variant.insert("target_platform".into(), context.target.to_string());
        match evaluate(context, &variant)? {
            Evaluated::Row(row) => matrix.rows.push(*row),
            Evaluated::Skipped(skip) => {
                matrix.skips.insert(skip);
            }
            Evaluated::WantsSources(sources) if matrix.wanted_sources.contains(&sources) => {}
            Evaluated::WantsSources(sources) => matrix.wanted_sources.push(sources),
        }
    }
    Ok(matrix)
}
