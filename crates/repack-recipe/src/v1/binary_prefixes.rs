//! Which outputs have the build prefix replaced in every binary.
//!
//! A vendor's binary is changed only where the recipe writes `ignore_binary_files: false`. That is
//! also the library's default, so an evaluated output does not show whether it was written.

use rattler_build_recipe::stage0::{Output, Recipe, Value};
use rattler_conda_types::PackageName;

use crate::context::Context;
use crate::problem::Result;
use crate::variant::Variant;

/// Evaluates the recipe once more, with `true` as the default.
pub(super) fn outputs_that_replace(
    context: &Context,
    variant: &Variant,
    mut parsed: Recipe,
) -> Result<Vec<PackageName>> {
    let mut names = Vec::new();
    if !context.file.text.contains("ignore_binary_files") {
        return Ok(names);
    }
    ignore_binaries_by_default(&mut parsed);
    for recipe in super::render(context, variant, &parsed)? {
        if !recipe.build.prefix_detection.ignore_binary_files {
            names.push(recipe.package.name);
        }
    }
    Ok(names)
}

fn ignore_binaries_by_default(parsed: &mut Recipe) {
    let mut default = Value::new_concrete(true, None);
    let mut builds = Vec::new();
    match parsed {
        Recipe::SingleOutput(recipe) => builds.push(&mut recipe.build),
        Recipe::MultiOutput(recipe) => {
            // The top level stays as it is: the library would prefer its `true` to an output's `false`.
            let shared = &recipe.build.prefix_detection.ignore_binary_files;
            if is_written(shared) {
                default = shared.clone();
            }
            for output in &mut recipe.outputs {
                if let Output::Package(package) = output {
                    builds.push(&mut package.build);
                }
            }
        }
    }
    for build in builds {
        if !is_written(&build.prefix_detection.ignore_binary_files) {
            build.prefix_detection.ignore_binary_files = default.clone();
        }
    }
}

/// A default has no position in the file.
fn is_written(value: &Value<bool>) -> bool {
    value.span().is_some()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::{RenderRequest, render};

    #[test]
    fn only_an_output_that_asks_has_its_binaries_changed() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/binary_prefixes");
        for (file, expected) in [
            ("comment.yaml", ""),
            ("single.yaml", "single"),
            ("own.yaml", "asks"),
            ("shared.yaml", "inherits"),
        ] {
            let rendered = render(&RenderRequest::plain(&folder.join(file))).unwrap();
            let mut names = Vec::new();
            for output in &rendered.jobs[0].preferred.outputs {
                if output.placeholders.all_binaries {
                    names.push(output.step.name.as_str());
                }
            }
            assert_eq!(names.join(" "), expected, "{file}");
        }
    }
}
