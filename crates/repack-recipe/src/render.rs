//! The entry point: variant files, then one evaluation of the recipe for each row.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rattler_conda_types::Subdir;

use crate::context::Context;
use crate::plan::Job;
use crate::problem::{Problem, Result};
use crate::request::RenderRequest;
use crate::selector::Namespace;
use crate::text::TextFile;
use crate::variant::Variant;
use crate::variants::{self, VariantConfig};
use crate::{jobs, meta, v1};

const CONDA_BUILD_CONFIG: &str = "conda_build_config.yaml";

/// A rendered recipe.
#[derive(Debug)]
pub struct Rendered {
    /// Empty if the recipe skips every variant.
    pub jobs: Vec<Job>,
    /// Each once, whatever the number of variants.
    pub warnings: Vec<Problem>,
}

/// The recipe file that `path` is or holds, directly or in a feedstock's `recipe` folder.
pub fn find_recipe(path: &Path) -> Option<PathBuf> {
    let inside = [
        "meta.yaml",
        "recipe.yaml",
        "recipe/meta.yaml",
        "recipe/recipe.yaml",
    ]
    .map(|name| path.join(name));
    [path.to_owned()]
        .into_iter()
        .chain(inside)
        .find(|candidate| candidate.is_file())
}

/// Evaluates a recipe for every variant that it can tell apart.
pub fn render(request: &RenderRequest) -> Result<Rendered> {
    let file = TextFile::read(request.recipe)?;
    let is_v1 = request.is_v1();
    let mut target = request.target.unwrap_or(request.build_platform);
    let (mut config, mut warnings) = read_config(request, &file, is_v1, target)?;
    if let (None, Some(named)) = (request.target, config.values.get("target_platform")) {
        let wrong = || {
            Problem::new(
                request.recipe,
                format!("the variant files give `target_platform` as {named:?}"),
            )
            .remedy("choose one with --target-platform")
        };
        target = named[0]
            .parse()
            .ok()
            .filter(|_| named.len() == 1)
            .ok_or_else(wrong)?;
        (config, warnings) = read_config(request, &file, is_v1, target)?;
    }
    config.values.remove("target_platform");

    let text = mentioning_text(&file);
    let mentioned = |key: &str| {
        let language = key
            .split_once("_compiler")
            .or(key.split_once("_stdlib"))
            .map(|(language, _)| language);
        text.contains(&key.replace('-', "_"))
            || language.is_some_and(|language| {
                text.contains(&format!("('{language}'"))
                    || text.contains(&format!("(\"{language}\""))
            })
            || (key.starts_with("cdt_") && text.contains("cdt("))
            || (key == "python" && text.contains("py"))
            || key == "channel_targets"
    };
    let variants = variants::rows(
        &config,
        request.filters,
        request.one_of_many,
        mentioned,
        request.recipe,
    )?;
    let context = Context {
        request,
        file: &file,
        config: &config,
        target,
    };
    let mut rows = Vec::new();
    for mut variant in variants {
        variant.insert("target_platform".into(), target.to_string());
        rows.extend(if is_v1 {
            v1::evaluate(&context, &variant)?
        } else {
            meta::evaluate(&context, &variant)?
        });
    }
    let jobs = jobs::group(rows, &config)?;
    let overlays =
        ["recipe_append.yaml", "recipe_clobber.yaml"].map(|name| file.folder().join(name));
    warnings.extend(overlays.iter().filter(|path| path.exists()).map(|path| {
        Problem::new(path, "this file is not read").remedy("move its contents into the recipe")
    }));
    warnings.extend(file.into_warnings());
    Ok(Rendered {
        jobs,
        warnings: warnings.into_iter().collect(),
    })
}

pub(crate) fn read_config(
    request: &RenderRequest,
    recipe: &TextFile,
    is_v1: bool,
    target: Subdir,
) -> Result<(VariantConfig, BTreeSet<Problem>)> {
    let mut config = if is_v1 {
        VariantConfig::default()
    } else {
        VariantConfig::defaults()
    };
    let defaults: Variant = config
        .values
        .iter()
        .map(|(key, values)| (key.clone(), values[0].clone()))
        .collect();
    let namespace = Namespace::new(target, request.build_platform, request.environ, &defaults);
    let folders = request
        .config_folders
        .iter()
        .map(PathBuf::as_path)
        .filter(|_| !is_v1)
        .chain([recipe.folder()]);
    let implicit = folders
        .map(|folder| folder.join(CONDA_BUILD_CONFIG))
        .chain(is_v1.then(|| recipe.folder().join("variants.yaml")));
    let mut warnings = BTreeSet::new();
    for path in implicit
        .filter(|path| path.is_file())
        .chain(request.variant_files.iter().cloned())
    {
        let file = TextFile::read(&path)?;
        if is_v1 && !path.ends_with(CONDA_BUILD_CONFIG) {
            v1::read_variants(&mut config, &file, target, request.build_platform)?;
        } else {
            config.read(&file, &namespace)?;
        }
        warnings.extend(file.into_warnings());
    }
    Ok((config, warnings))
}

/// The recipe and its scripts, with `-` as `_`: a key that is not in here cannot change the build.
fn mentioning_text(recipe: &TextFile) -> String {
    let entries = std::fs::read_dir(recipe.folder())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let scripts = entries.filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "sh" || extension == "bat")
    });
    let texts: Vec<_> = scripts
        .filter_map(|path| TextFile::read(&path).ok())
        .map(|script| script.text)
        .collect();
    format!("{}\n{}", recipe.text, texts.join("\n")).replace('-', "_")
}
