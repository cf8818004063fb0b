//! The sources, requirements and script of a `recipe.yaml` output.

use std::collections::BTreeMap;

use rattler_build_recipe::stage1::{self, StagingCache};
use rattler_conda_types::PackageName;

use super::unsupported::refuse_if;
use super::{script, source};
use crate::context::Context;
use crate::dependency::{Dependency, Requirements};
use crate::plan::Step;
use crate::problem::Result;

use crate::spec::Spec;
use crate::variant::Variant;

/// A staging output, which has the version of the first output that inherits from it.
pub(super) fn stage(
    context: &Context,
    variant: &Variant,
    cache: &StagingCache,
    heir: &stage1::Recipe,
) -> Result<Step> {
    let own = stage1::Recipe {
        build: cache.build.clone(),
        requirements: cache.requirements.clone(),
        source: cache.source.clone(),
        ..heir.clone()
    };
    Ok(Step {
        name: cache.name.clone(),
        ..convert(context, variant, &own)?
    })
}

pub(super) fn convert(
    context: &Context,
    variant: &Variant,
    recipe: &stage1::Recipe,
) -> Result<Step> {
    let lists = &recipe.requirements;
    refuse_if(recipe.build.plan.script().is_none(), context.file, "steps")?;
    refuse_if(!lists.extras.is_empty(), context.file, "extras")?;
    let written = recipe.build.plan.script().cloned().unwrap_or_default();
    let names = |names: &[PackageName]| {
        names
            .iter()
            .map(|name| name.as_normalized().to_owned())
            .collect()
    };
    let mut script_env = Vec::new();
    for (name, value) in &written.env {
        script_env.push((name.clone(), Some(value.clone())));
    }
    for name in &written.secrets {
        script_env.push((name.clone(), None));
    }
    let mut sources = Vec::new();
    for entry in &recipe.source {
        sources.push(source::convert(context.file, entry)?);
    }
    Ok(Step {
        name: recipe.package.name.as_normalized().to_owned(),
        version: recipe.package.version.to_string(),
        build_number: recipe.build.number.unwrap_or(0),
        sources,
        install: Vec::new(),
        wheel: None,
        script: script::convert(context, variant, recipe, &written)?,
        script_env,
        secrets: written.secrets.clone(),
        variables: variables(recipe),
        merges_build_and_host: recipe.build.merge_build_and_host_envs,
        is_cross: context.is_cross(),
        variant: variant.clone(),
        requirements: Requirements {
            build: dependencies(&lists.build),
            host: dependencies(&lists.host),
            run: dependencies(&lists.run),
            pinned_to_run: Vec::new(),
            constraints: dependencies(&lists.run_constraints),
            ignore_exports_named: names(&lists.ignore_run_exports.by_name),
            ignore_exports_from: names(&lists.ignore_run_exports.from_package),
        },
        conda_build_rules: None,
    })
}

/// Where rattler-build differs from conda-build, with values that the recipe alone decides.
fn variables(recipe: &stage1::Recipe) -> BTreeMap<String, String> {
    let noarch = recipe.build.noarch.unwrap_or_default();
    let hash = stage1::HashInfo::from_variant(&recipe.used_variant, &noarch).to_string();
    let mut variables = vec![
        ("PKG_HASH", hash.as_str()),
        ("LANG", "C.UTF-8"),
        ("LC_ALL", "C.UTF-8"),
        ("USER", "rattler"),
        ("SHELL", "/bin/bash"),
        ("EDITOR", "/bin/false"),
        ("TERM", "xterm-256color"),
    ];
    if !noarch.is_none() {
        variables.extend([("SUBDIR", "noarch"), ("target_platform", "noarch")]);
    }
    if noarch.is_python() || recipe.build.python.version_independent {
        variables.push(("PYTHONDONTWRITEBYTECODE", "1"));
    }
    variables
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

pub(super) fn dependencies(list: &[stage1::Dependency]) -> Vec<Dependency> {
    let convert = |dependency: &stage1::Dependency| match dependency {
        stage1::Dependency::Spec(spec) => Dependency::Spec(Spec::new(spec.to_string())),
        stage1::Dependency::PinSubpackage(pin) => Dependency::V1Pin {
            pin: Box::new(pin.pin_subpackage.clone()),
            sibling: true,
        },
        stage1::Dependency::PinCompatible(pin) => Dependency::V1Pin {
            pin: Box::new(pin.pin_compatible.clone()),
            sibling: false,
        },
    };
    list.iter().map(convert).collect()
}
