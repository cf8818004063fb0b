//! The `meta.yaml` front end: selectors, Jinja, selectors again, YAML.

mod build;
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
mod test;
mod used;

use std::collections::BTreeMap;

use crate::context::{Context, Evaluated, Row};
use crate::extension::Extension;
use crate::order;
use crate::plan::Source;
use crate::problem::{Problem, Result};
use crate::section::Section;
use crate::variant::Variant;
use jinja::{PackageVariables, Template, Undefined};
use output::Recipe;

/// The recipe for one variant.
pub(crate) fn evaluate(context: &Context, variant: &Variant) -> Result<Evaluated> {
    let template = Template::new(context, variant)?;
    let root = document(&template)?;
    if is_skipped(&root)? {
        return Ok(Evaluated::Skipped(skip_of(&root)?));
    }
    let extension = Extension::read(&root.section("extra")?, context.request.lints)?;
    let alternative = context.alternative(&extension, variant)?;
    let recipe = Recipe::new(context, variant, &root, &template.lines, &extension)?;
    let mut plan = recipe.plan(alternative)?;
    root.warn_unread();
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

/// The sources alone, read without the rest of the recipe having to make sense.
pub(crate) fn sources(context: &Context, variant: &Variant) -> Result<Vec<Source>> {
    let root = Template::new(context, variant)?.document(Undefined::Tolerate, &BTreeMap::new())?;
    source::read(&root, variant)
}

/// A recipe may use its own name and version, which only a first rendering can tell.
fn document<'a>(template: &Template<'a>) -> Result<Section<'a>> {
    let stand_ins = ["PKG_NAME", "PKG_VERSION", "PKG_BUILDNUM"].map(|name| (name, "0".to_owned()));
    let stand_ins = PackageVariables::from(stand_ins);
    let root = match template.document(Undefined::Fail, &stand_ins) {
        Ok(root) => root,
        Err(problem) => {
            // A recipe need not define its names for the platforms that it skips.
            let tolerant = template.document(Undefined::Tolerate, &stand_ins).ok();
            return tolerant
                .filter(|root| is_skipped(root) == Ok(true))
                .ok_or(problem);
        }
    };
    if is_skipped(&root)? || !root.file.text.contains("PKG_") {
        return Ok(root);
    }
    template.document(Undefined::Fail, &package_variables(&root)?)
}

fn is_skipped(root: &Section) -> Result<bool> {
    Ok(root.section("build")?.boolean("skip")? == Some(true))
}

fn skip_of(package: &Section) -> Result<Problem> {
    Ok(package.section("build")?.problem("skip", "holds"))
}

fn package_variables(root: &Section) -> Result<PackageVariables> {
    let package = root.section("package")?;
    let name = package.required("name")?;
    let version = package.text("version")?.unwrap_or_default();
    let number = root.section("build")?.number("number")?.unwrap_or(0);
    Ok(PackageVariables::from([
        ("PKG_NAME", name),
        ("PKG_VERSION", version),
        ("PKG_BUILDNUM", number.to_string()),
    ]))
}
