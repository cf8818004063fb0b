//! The `tests` of a `recipe.yaml` output.

use rattler_build_recipe::stage1::tests::{CommandsTest, PythonVersion};
use rattler_build_recipe::stage1::{self, Recipe, TestType};
use rattler_build_script::ScriptContent;

use super::globs::globs;
use super::step::dependencies;
use super::unsupported::problem_at;
use super::{contents_test, script};
use crate::context::Context;
use crate::plan::{
    DetailedScript, Language, OneOrMany, PerlTest, PythonTest, RTest, RubyTest, StoredScript,
    StoredTest, Test, TestEntry, TestFiles,
};
use crate::problem::Result;
use crate::text::TextFile;
use crate::variant::Variant;

pub(super) fn convert(context: &Context, variant: &Variant, recipe: &Recipe) -> Result<Test> {
    let mut test = Test::default();
    for written in &recipe.tests {
        let mut stored = StoredTest::default();
        match written {
            TestType::PackageContents { package_contents } => {
                test.contents
                    .push(contents_test::convert(context, package_contents)?);
                continue;
            }
            TestType::Commands(commands) => {
                let number = test.entries.len();
                test.entries
                    .extend(script_entry(context, variant, recipe, commands, number)?);
                continue;
            }
            TestType::Python { python } => stored.python = Some(python_test(python)),
            TestType::Perl { perl } => {
                stored.perl = Some(PerlTest {
                    uses: perl.uses.clone(),
                })
            }
            TestType::R { r } => {
                stored.r = Some(RTest {
                    libraries: r.libraries.clone(),
                })
            }
            TestType::Ruby { ruby } => {
                stored.ruby = Some(RubyTest {
                    requires: ruby.requires.clone(),
                })
            }
            TestType::Downstream(other) => stored.downstream = Some(other.downstream.clone()),
        }
        test.entries.push(TestEntry {
            stored,
            ..TestEntry::default()
        });
    }
    Ok(test)
}

fn python_test(written: &stage1::tests::PythonTest) -> PythonTest {
    PythonTest {
        imports: written.imports.clone(),
        pip_check: Some(written.pip_check),
        python_version: match &written.python_version {
            PythonVersion::Single(version) => Some(OneOrMany::One(version.clone())),
            PythonVersion::Multiple(versions) => Some(OneOrMany::Many(versions.clone())),
            PythonVersion::None => None,
        },
    }
}

/// `None` if selectors have left it nothing to run.
fn script_entry(
    context: &Context,
    variant: &Variant,
    recipe: &Recipe,
    commands: &CommandsTest,
    number: usize,
) -> Result<Option<TestEntry>> {
    let written = &commands.script;
    // The default is the build script, which is no test.
    if matches!(written.content, ScriptContent::Default) {
        return Ok(None);
    }
    let Some(script) = script::convert(context, variant, recipe, written)? else {
        return Ok(None);
    };
    let is_targets_shell = match script.language {
        Language::Bash => !context.target.is_windows(),
        language => language == Language::Batch,
    };
    let script = DetailedScript {
        interpreter: (!is_targets_shell).then(|| script.language.name().to_owned()),
        env: written.env.clone().into_iter().collect(),
        secrets: written.secrets.clone(),
        content: Some(OneOrMany::One(script.text)),
        cwd: folder(context.file, commands, number),
    };
    Ok(Some(TestEntry {
        stored: StoredTest {
            script: Some(StoredScript::Detailed(script)),
            ..StoredTest::default()
        },
        run: dependencies(&commands.requirements.run),
        build: dependencies(&commands.requirements.build),
        files: TestFiles {
            from_recipe: globs(&commands.files.recipe),
            from_work: globs(&commands.files.source),
        },
    }))
}

/// Where the script runs. As in rattler-build, the folder of a test's files outranks its own `cwd`.
fn folder(file: &TextFile, commands: &CommandsTest, number: usize) -> Option<String> {
    let own = commands.script.cwd.as_ref();
    if commands.files.is_empty() {
        return own.map(|path| path.display().to_string());
    }
    if own.is_some() {
        let problem = problem_at(file, "cwd", "has no effect in a test that has `files`");
        file.warn(problem.remedy("write `cd` in the script"));
    }
    Some(format!("info/tests/{number}"))
}
