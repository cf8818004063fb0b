//! The `meta.yaml` front end: selectors, Jinja, selectors again, YAML.

mod arguments;
mod build;
mod document;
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

use crate::context::{Context, Evaluated, Row, VariantSources};
use crate::extension::Extension;
use crate::order;
use crate::problem::Result;
use crate::variant::Variant;
use document::{document, is_skipped, skip_of, stand_ins, tolerant_document};
use jinja::Template;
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
