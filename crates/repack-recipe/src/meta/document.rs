//! Rendering a recipe's Jinja, for which a draft must first tell some of its own values.

use std::collections::BTreeMap;

use super::build;
use super::jinja::{PackageVariables, Template, Undefined};
use crate::mentions::loads_template;
use crate::problem::{Problem, Result};
use crate::section::Section;

pub(super) fn stand_ins() -> PackageVariables {
    ["PKG_NAME", "PKG_VERSION", "PKG_BUILDNUM"]
        .map(|name| (name.to_owned(), "0".to_owned()))
        .into()
}

/// A recipe may use its own name, version and `script_env`, which only a first rendering can tell.
pub(super) fn document<'a>(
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
pub(super) fn tolerant_document<'a>(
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

pub(super) fn is_skipped(root: &Section) -> Result<bool> {
    Ok(root.section("build")?.boolean("skip")? == Some(true))
}

pub(super) fn skip_of(package: &Section) -> Result<Problem> {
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
