//! The `tests` of a `recipe.yaml` output, which all share one environment.

use std::mem::take;

use rattler_build_recipe::stage1::tests::{CommandsTest, PackageContentsTest};
use rattler_build_recipe::stage1::{GlobVec, Recipe, TestType};
use rattler_build_script::ScriptContent;

use super::globs::globs;
use super::script;
use super::step::dependencies;
use super::unsupported::{problem_at, warn_unsupported};
use crate::context::Context;
use crate::glob::Globs;
use crate::plan::{Language, Test};
use crate::problem::Result;
use crate::variant::Variant;

/// Where each list of `package_contents` looks, with `NAME` for its entries.
struct Places {
    include: &'static str,
    bin: &'static str,
    lib: &'static str,
    site_packages: &'static str,
}

const UNIX: Places = Places {
    include: "include/NAME",
    bin: "bin/NAME",
    lib: "lib/{NAME,NAME.so*,libNAME.so*}",
    site_packages: "{,lib/python*/}site-packages/NAME",
};

const WINDOWS: Places = Places {
    include: "Library/include/NAME",
    bin: "{Library/bin,Scripts}/NAME{,.exe,.bat}",
    lib: "Library/{bin,lib}/NAME{,.dll,.lib}",
    site_packages: "{,Lib/}site-packages/NAME",
};

pub(super) fn convert(context: &Context, variant: &Variant, recipe: &Recipe) -> Result<Test> {
    let mut test = Test::default();
    for entry in &recipe.tests {
        match entry {
            TestType::Python { python } => test.imports.extend(python.imports.iter().cloned()),
            TestType::PackageContents { package_contents } => {
                add_contents(context, package_contents, &mut test)?
            }
            TestType::Commands(commands) => {
                add_commands(context, variant, recipe, commands, &mut test)?
            }
            TestType::Perl { .. } => warn_unsupported(context.file, "perl"),
            TestType::R { .. } => warn_unsupported(context.file, "r"),
            TestType::Ruby { .. } => warn_unsupported(context.file, "ruby"),
            TestType::Downstream(_) => warn_unsupported(context.file, "downstream"),
        }
    }
    Ok(test)
}

fn add_commands(
    context: &Context,
    variant: &Variant,
    recipe: &Recipe,
    commands: &CommandsTest,
    test: &mut Test,
) -> Result<()> {
    test.requires
        .extend(dependencies(&commands.requirements.run));
    test.requires
        .extend(dependencies(&commands.requirements.build));
    test.files = take(&mut test.files).or(globs(&commands.files.recipe));
    test.source_files = take(&mut test.source_files).or(globs(&commands.files.source));
    let Some(script) = script::convert(context, variant, recipe, &commands.script)? else {
        return Ok(());
    };
    // The default is the build script, which is no test.
    if matches!(commands.script.content, ScriptContent::Default) {
        return Ok(());
    }
    if script.language != Language::Bash {
        test.scripts.push(script);
        return Ok(());
    }
    // A subshell keeps one test's variables and folder from the next.
    test.commands.push("(".into());
    for (name, value) in &commands.script.env {
        test.commands
            .push(format!("export {name}='{}'", value.replace('\'', r"'\''")));
    }
    test.commands.extend(script.text.lines().map(str::to_owned));
    test.commands.push(")".into());
    Ok(())
}

fn add_contents(context: &Context, checks: &PackageContentsTest, test: &mut Test) -> Result<()> {
    if checks.strict {
        warn_unsupported(context.file, "strict");
    }
    let places = if context.target.is_windows() {
        WINDOWS
    } else {
        UNIX
    };
    for (place, list) in [
        (places.include, &checks.include),
        (places.bin, &checks.bin),
        (places.lib, &checks.lib),
        (places.site_packages, &checks.site_packages),
        ("NAME", &checks.files),
    ] {
        test.must_contain =
            take(&mut test.must_contain).or(patterns(context, place, &list.exists)?);
        test.must_not_contain =
            take(&mut test.must_not_contain).or(patterns(context, place, &list.not_exists)?);
    }
    Ok(())
}

/// Each entry names a file or a folder at `place`; under `site-packages`, it may name a module.
fn patterns(context: &Context, place: &str, entries: &GlobVec) -> Result<Globs> {
    let mut patterns = Vec::new();
    for entry in entries.include_globs() {
        let name = entry.source().trim_end_matches('/');
        let is_module =
            place.contains("site-packages") && !name.contains('/') && !name.ends_with(".py");
        if is_module {
            patterns.push(place.replace("NAME", &name.replace('.', "/")) + "{.py,/__init__.py}");
        } else {
            patterns.push(place.replace("NAME", name) + "{,/**}");
        }
    }
    Globs::flat(&patterns)
        .map_err(|error| problem_at(context.file, "package_contents", &error.to_string()))
}
