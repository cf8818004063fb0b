//! The `meta.yaml` front end: selectors, Jinja, selectors again, YAML.

mod arguments;
mod build;
mod file_functions;
mod functions;
mod inherit;
mod jinja;
mod naming;
mod output;
mod overlay;
mod python_methods;
mod requirements;
mod script;
mod source;
mod source_reading;
mod test;
mod used;

use std::collections::BTreeMap;

use crate::context::{Context, Evaluated, Row, VariantSources};
use crate::extension::Extension;
use crate::mentions::loads_template;
use crate::order;
use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::variant::Variant;
use jinja::{PackageVariables, Template, Undefined};
use output::Recipe;

/// The recipe for one variant.
pub(crate) fn evaluate(context: &Context, variant: &Variant) -> Result<Evaluated> {
    let mut template = Template::new(context, variant)?;
    let wanted = source_reading::wanted(context, &template, variant)?;
    let mut known = context.request.sources_at_hand.iter();
    let at_hand = known.find(|known| known.sources == wanted);
    match at_hand {
        Some(at_hand) => template.read_from(at_hand),
        None if wanted.is_empty() => {}
        None => return Ok(Evaluated::WantsSources(wanted)),
    }
    let root = document(&template, context.request.environ)?;
    if is_skipped(&root)? {
        return Ok(Evaluated::Skipped(skip_of(&root)?));
    }
    naming::refuse_stray_hash(&root)?;
    let extension = Extension::read(&root.section("extra")?, context.request.lints)?;
    let alternative = context.alternative(&extension, variant)?;
    let recipe = Recipe::new(context, variant, &root, &template.lines, &extension)?;
    let mut plan = recipe.plan(alternative)?;
    root.warn_unread()?;
    if let Some(at_hand) = at_hand {
        at_hand.pin_commits(&mut plan);
    }
    if plan.outputs.is_empty() {
        let outputs = root.sections("outputs")?;
        return Ok(Evaluated::Skipped(skip_of(
            outputs.first().unwrap_or(&root),
        )?));
    }
    // The top-level script comes before every output, so it takes all its requirements from channels.
    plan.outputs = order::sort(plan.outputs, &[]).map_err(|cause| {
        root.problem("outputs", format!("cannot be built: {cause}"))
            .remedy("rename an output, or remove one of the requirements")
    })?;
    let mut shared_values = recipe.shared_values()?;
    shared_values.extend(plan.alternative.clone());
    Ok(Evaluated::Row(Box::new(Row {
        plan,
        shared_values,
    })))
}

/// The sources, and whether the variant is skipped, read without the rest of the recipe having to make sense.
pub(crate) fn sources(context: &Context, variant: &Variant) -> Result<VariantSources> {
    let template = Template::new(context, variant)?;
    let root = tolerant_document(&template, context.request.environ, stand_ins())?;
    Ok(VariantSources {
        sources: source::read(&root, variant)?,
        is_skipped: is_skipped(&root).unwrap_or(false),
    })
}

fn stand_ins() -> PackageVariables {
    ["PKG_NAME", "PKG_VERSION", "PKG_BUILDNUM"]
        .map(|name| (name.to_owned(), "0".to_owned()))
        .into()
}

/// A recipe may use its own name, version and `script_env`, which only a first rendering can tell.
fn document<'a>(
    template: &Template<'a>,
    environ: &BTreeMap<String, String>,
) -> Result<Section<'a>> {
    let draft = match template.document(Undefined::Fail, &stand_ins()) {
        Ok(root) => {
            let text = &root.file.text;
            let may_use_them =
                text.contains("PKG_") || text.contains("script_env") || loads_template(text);
            if !may_use_them {
                return Ok(root);
            }
            root
        }
        // A recipe need not define its names for the platforms that it skips.
        Err(problem) => template
            .document(Undefined::Tolerate, &stand_ins())
            .map_err(|_| problem)?,
    };
    if is_skipped(&draft) == Ok(true) {
        return Ok(draft);
    }
    template.document(Undefined::Fail, &package_variables(&draft, environ))
}

/// Like [`document`], but any name may be undefined. The recipe's own values replace those in `variables`.
fn tolerant_document<'a>(
    template: &Template<'a>,
    environ: &BTreeMap<String, String>,
    mut variables: PackageVariables,
) -> Result<Section<'a>> {
    let draft = template.document(Undefined::Tolerate, &variables)?;
    variables.extend(package_variables(&draft, environ));
    // A version that comes from the sources is still empty, which an expression may not bear.
    let informed = template.document(Undefined::Tolerate, &variables);
    Ok(informed.unwrap_or(draft))
}

fn is_skipped(root: &Section) -> Result<bool> {
    Ok(root.section("build")?.boolean("skip")? == Some(true))
}

fn skip_of(package: &Section) -> Result<Problem> {
    Ok(package.section("build")?.problem("skip", "holds"))
}

/// What is wrong in the draft is left out here, and reported from the final document.
fn package_variables(draft: &Section, environ: &BTreeMap<String, String>) -> PackageVariables {
    let mut variables = PackageVariables::new();
    let script_env = draft
        .section("build")
        .and_then(|build| build::script_env(&build));
    for (name, value) in script_env.unwrap_or_default() {
        if let Some(value) = value.or_else(|| environ.get(&name).cloned()) {
            variables.insert(name, value);
        }
    }
    for (name, section, key, default) in [
        ("PKG_NAME", "package", "name", ""),
        ("PKG_VERSION", "package", "version", ""),
        ("PKG_BUILDNUM", "build", "number", "0"),
    ] {
        let text = draft.section(section).and_then(|section| section.text(key));
        variables.insert(name.into(), text.ok().flatten().unwrap_or(default.into()));
    }
    variables
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::{RenderRequest, render};

    #[test]
    fn an_included_file_sees_the_packages_name_and_version() {
        let recipe = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/included/meta.yaml");
        let rendered = render(&RenderRequest::plain(&recipe)).unwrap();
        let about = &rendered.jobs[0].preferred.outputs[0].about;
        assert_eq!(about.fields["summary"].as_str(), Some("tiny 1.2"));
    }
}
