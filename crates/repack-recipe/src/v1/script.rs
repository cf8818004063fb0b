//! A `script` of `recipe.yaml`: a file beside the recipe, or commands that may hold Jinja.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use minijinja::ErrorKind;
use rattler_build_jinja::{JinjaConfig, UndefinedBehavior};
use rattler_build_recipe::stage1;
use rattler_build_script::ScriptContent;
use rattler_conda_types::Subdir;

use super::unsupported::problem_at;
use super::variants;
use crate::context::Context;
use crate::plan::{Language, Script, Template};
use crate::problem::Result;
use crate::script::{SCRIPT_VARIABLES, read_script, read_script_as};
use crate::variant::Variant;

/// `None` if there is nothing to run.
pub(super) fn convert(
    context: &Context,
    variant: &Variant,
    recipe: &stage1::Recipe,
    written: &rattler_build_script::Script,
) -> Result<Option<Script>> {
    let named = written
        .interpreter
        .as_deref()
        .map(|name| {
            Language::named(name).ok_or_else(|| {
                problem_at(
                    context.file,
                    "interpreter",
                    &format!("is `{name}`, which is not supported"),
                )
                .remedy("use bash, python, perl, ruby, rscript, nodejs, nushell or powershell")
            })
        })
        .transpose()?;
    let from_file = |path: PathBuf| match named {
        Some(language) => read_script_as(&path, language),
        None => read_script(&path),
    };
    let inline = |commands: &[String]| {
        let template = template(context, variant, recipe, commands);
        let script = inline(context, template, written)?;
        Ok(Script {
            language: named.unwrap_or(script.language),
            ..script
        })
    };
    let script = match &written.content {
        ScriptContent::Default => {
            match Script::beside_recipe(context.file.folder(), "build.bat", context.target)? {
                Some(script) => script,
                None => return Ok(None),
            }
        }
        ScriptContent::Path(name) => from_file(locate(context, name))?,
        ScriptContent::CommandOrPath(text) if names_file(context, text) => {
            from_file(locate(context, text.as_ref()))?
        }
        ScriptContent::CommandOrPath(text) | ScriptContent::Command(text) => {
            inline(std::slice::from_ref(text))?
        }
        ScriptContent::Commands(commands) => inline(commands)?,
    };
    let has_work = script.template.is_some() || !script.text.trim().is_empty();
    Ok(has_work.then(|| Script {
        folder: written.cwd.clone(),
        ..script
    }))
}

/// A name without a suffix stands for the target's own kind of script.
fn locate(context: &Context, name: &Path) -> PathBuf {
    let path = context.file.folder().join(name);
    if path.extension().is_some() {
        return path;
    }
    let suffixes: &[&str] = if context.target.is_windows() {
        &["bat", "sh"]
    } else {
        &["sh"]
    };
    let mut candidates = suffixes.iter().map(|suffix| path.with_extension(suffix));
    candidates
        .find(|candidate| candidate.is_file())
        .unwrap_or(path)
}

fn names_file(context: &Context, text: &str) -> bool {
    let path = locate(context, text.as_ref());
    !text.contains('\n') && path.extension().is_some() && path.is_file()
}

fn template(
    context: &Context,
    variant: &Variant,
    recipe: &stage1::Recipe,
    commands: &[String],
) -> Template {
    let is_noarch = recipe.build.noarch.is_some_and(|kind| !kind.is_none());
    let values = variants::typed(variant, context.config)
        .variants
        .into_iter();
    let config = JinjaConfig {
        target_platform: if is_noarch {
            Subdir::NoArch
        } else {
            context.target
        },
        host_platform: context.target,
        build_platform: context.request.build_platform,
        variant: values
            .filter_map(|(key, mut values)| Some((key, values.pop()?)))
            .collect(),
        experimental: true,
        recipe_path: Some(context.file.path.clone()),
        // As in rattler-build, where `${{ "--flag" if win }}` must give nothing.
        undefined_behavior: UndefinedBehavior::Lenient,
    };
    Template {
        commands: commands.to_vec(),
        config: Arc::new(config),
        context: recipe.context.clone().into_iter().collect(),
    }
}

/// Renders what is known now, so that a mistake shows early and variants can be told apart.
fn inline(
    context: &Context,
    template: Template,
    written: &rattler_build_script::Script,
) -> Result<Script> {
    let source = template.commands.join("\n");
    if !source.contains("${{") && !source.contains("{%") {
        return Ok(Script::inline(source, context.target));
    }
    let mut stand_ins: BTreeMap<_, _> = written.env.clone().into_iter().collect();
    for name in SCRIPT_VARIABLES.iter().chain(&["PKG_NAME", "PKG_VERSION"]) {
        stand_ins.insert(name.to_string(), format!("${{{name}}}"));
    }
    let text = match template.render(&stand_ins) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::SyntaxError => {
            return Err(
                problem_at(context.file, "script", &format!("has bad Jinja: {error}")).remedy(
                    "correct it, or move the script into a file, where `${{` means nothing",
                ),
            );
        }
        // It computes with a variable that has no value yet.
        Err(_) => source,
    };
    Ok(Script {
        template: Some(template),
        ..Script::inline(text, context.target)
    })
}
