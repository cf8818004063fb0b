//! The `meta.yaml` front end: selectors, Jinja, selectors again, YAML.

mod build;
mod jinja;
mod output;
mod python_methods;
mod requirements;
mod script;
mod source;
mod used;

use std::collections::BTreeMap;

use crate::context::{Context, Row};
use crate::extension::Extension;
use crate::order;
use crate::plan::{Plan, Source};
use crate::problem::Result;
use crate::section::Section;
use crate::selector::{self, Namespace};
use crate::text::Lines;
use crate::variant::Variant;
use crate::yaml;
use jinja::{Template, Undefined};
use output::Recipe;

/// The recipe for one variant, or `None` if it skips that variant.
pub(crate) fn evaluate(context: &Context, variant: &Variant) -> Result<Option<Row>> {
    let namespace = Namespace::new(
        context.target,
        context.request.build_platform,
        context.request.environ,
        variant,
    );
    let selected = selector::filter(context.file, &context.file.lines(), &namespace)?;
    let template = Template {
        context,
        variant,
        namespace: &namespace,
        lines: &selected,
    };
    let document = |undefined, package: &BTreeMap<&str, String>| {
        let rendered = selector::filter(
            context.file,
            &template.render(undefined, package)?,
            &namespace,
        )?;
        Section::new(context.file, "", &yaml::parse(context.file, &rendered)?)
    };
    let is_skipped = |root: &Section| Ok(root.section("build")?.boolean("skip")? == Some(true));

    // A recipe need not define its names for the platforms that it skips.
    let mut package = BTreeMap::from(
        ["PKG_NAME", "PKG_VERSION", "PKG_BUILDNUM"].map(|name| (name, "0".to_owned())),
    );
    let mut root = match document(Undefined::Fail, &package) {
        Ok(root) if !is_skipped(&root)? => root,
        Err(problem)
            if document(Undefined::Tolerate, &package).and_then(|root| is_skipped(&root))
                != Ok(true) =>
        {
            return Err(problem);
        }
        _ => return Ok(None),
    };
    if context.file.text.contains("PKG_") {
        let section = root.section("package")?;
        package.insert("PKG_NAME", section.required("name")?);
        package.insert("PKG_VERSION", section.text("version")?.unwrap_or_default());
        package.insert(
            "PKG_BUILDNUM",
            root.section("build")?
                .number("number")?
                .unwrap_or(0)
                .to_string(),
        );
        root = document(Undefined::Fail, &package)?;
    }
    plan(context, variant, &root, &selected)
}

/// The sources alone, read without the rest of the recipe having to make sense.
pub(crate) fn sources(context: &Context, variant: &Variant) -> Result<Vec<Source>> {
    let namespace = Namespace::new(
        context.target,
        context.request.build_platform,
        context.request.environ,
        variant,
    );
    let lines = &selector::filter(context.file, &context.file.lines(), &namespace)?;
    let rendered = Template {
        context,
        variant,
        namespace: &namespace,
        lines,
    }
    .render(Undefined::Tolerate, &BTreeMap::new())?;
    let document = yaml::parse(
        context.file,
        &selector::filter(context.file, &rendered, &namespace)?,
    )?;
    source::read(&Section::new(context.file, "", &document)?, variant)
}

fn plan(
    context: &Context,
    variant: &Variant,
    root: &Section,
    selected: &Lines,
) -> Result<Option<Row>> {
    let extra = root.section("extra")?;
    let extension = Extension::read(&extra, context.request.lints)?;
    let alternative = context.alternative(&extension, variant)?;
    let recipe = Recipe::new(context, variant, root, selected, &extension)?;
    let (stage, outputs) = recipe.stage_and_outputs()?;
    root.warn_unread();
    if outputs.is_empty() {
        return Ok(None);
    }
    let outputs = order::sort(outputs).map_err(|cause| {
        root.problem("outputs", format!("cannot be built: {cause}"))
            .remedy("rename an output, or remove one of the requirements")
    })?;
    let mut shared_values = recipe.shared_values()?;
    shared_values.extend(alternative.clone());
    let plan = Plan {
        recipe: context.file.path.clone(),
        name: recipe.name,
        target: context.target,
        selection: Variant::new(),
        alternative,
        stages: stage.into_iter().collect(),
        outputs,
    };
    Ok(Some(Row {
        plan,
        shared_values,
    }))
}
