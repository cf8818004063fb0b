//! The `tests` of a `recipe.yaml` output, which all share one environment.

use std::mem::take;

use rattler_build_recipe::stage1::tests::CommandsTest;
use rattler_build_recipe::stage1::{Recipe, TestType};
use rattler_build_script::ScriptContent;

use super::globs::globs;
use super::step::dependencies;
use super::unsupported::warn_unsupported;
use super::{contents_test, script};
use crate::context::Context;

use crate::plan::{Language, Test};
use crate::problem::Result;
use crate::variant::Variant;

pub(super) fn convert(context: &Context, variant: &Variant, recipe: &Recipe) -> Result<Test> {
    let mut test = Test::default();
    for entry in &recipe.tests {
        match entry {
            TestType::Python { python } => test.imports.extend(python.imports.iter().cloned()),
            TestType::PackageContents { package_contents } => test
                .contents
                .push(contents_test::convert(context, package_contents)?),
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
