//! The package that a `recipe.yaml` output describes.

use std::collections::BTreeMap;

use rattler_build_recipe::stage1::build::LinkingCheckBehavior;
use rattler_build_recipe::stage1::tests::PackageContentsTest;
use rattler_build_recipe::stage1::{self, AllOrGlobVec, GlobVec, GlobWithSource, TestType};
use rattler_conda_types::Subdir;

use super::step::{self, dependencies};
use super::unsupported::{problem_at, refuse_if, warn_unsupported};
use super::variants::text_of;
use crate::context::Context;
use crate::dependency::RunExports;
use crate::extension::Extension;
use crate::glob::Globs;
use crate::hash::BuildString;
use crate::plan::{About, Binaries, FileScope, Language, Output, Placeholders, Test};
use crate::problem::Result;
use crate::variant::Variant;

pub(super) fn convert(
    context: &Context,
    variant: &Variant,
    recipe: &stage1::Recipe,
    stage: Option<usize>,
    extension: &Extension,
) -> Result<Output> {
    let (file, build) = (context.file, &recipe.build);
    refuse_if(
        build.noarch.is_some_and(|kind| kind.is_python()),
        file,
        "noarch",
    )?;
    refuse_if(!build.python.entry_points.is_empty(), file, "entry_points")?;
    refuse_if(
        build.python.version_independent,
        file,
        "version_independent",
    )?;
    refuse_if(!build.post_process.is_empty(), file, "post_process")?;
    refuse_if(!build.flags.is_empty(), file, "flags")?;
    if build.python.site_packages_path.is_some() {
        warn_unsupported(file, "site_packages_path");
    }
    let mut step = step::convert(context, variant, recipe)?;
    step.install = extension.install.clone();
    for test in &recipe.tests {
        if let TestType::Commands(commands) = test {
            step.secrets.extend(commands.script.secrets.iter().cloned());
        }
    }
    let linking = &build.dynamic_linking;
    let mut binaries = Binaries {
        relocate: all_or(&linking.binary_relocation),
        rpaths: linking
            .rpaths
            .to_vec()
            .iter()
            .map(|path| path.trim_end_matches('/').to_owned())
            .collect(),
        allowed_missing: globs(&linking.missing_dso_allowlist),
        allowed_search_paths: globs(&linking.rpath_allowlist),
        error_overlinking: (linking.overlinking_behavior == LinkingCheckBehavior::Error)
            .then_some(true),
        error_overdepending: linking.overdepending_behavior == LinkingCheckBehavior::Error,
        ..Binaries::default()
    };
    extension.apply(&mut binaries);
    let (exports, detection) = (&recipe.requirements.run_exports, &build.prefix_detection);
    let priority = build
        .variant
        .down_prioritize_variant
        .unwrap_or(0)
        .unsigned_abs()
        .min(100);
    Ok(Output {
        subdir: if build.noarch.is_some_and(|kind| kind.is_generic()) {
            Subdir::NoArch
        } else {
            context.target
        },
        stage,
        inherits_stage_exports: recipe
            .inherits_from
            .as_ref()
            .is_some_and(|from| from.inherit_run_exports),
        siblings: BTreeMap::new(),
        scope: FileScope::New,
        files: match &build.files {
            Some(files) if files.include_globs().is_empty() && !files.is_empty() => {
                Globs::all_or_none(true).without(compiled(files.exclude_globs()))
            }
            Some(files) => globs(files),
            None => Globs::all_or_none(true),
        },
        always_include: globs(&build.always_include_files),
        link_scripts: BTreeMap::new(),
        hashed_variant: recipe
            .used_variant
            .iter()
            .map(|(key, value)| (key.0.clone(), text_of(value)))
            .collect(),
        track_features: (0..priority)
            .map(|level| format!("{}-p-{level}", step.name))
            .collect(),
        binaries,
        placeholders: Placeholders {
            ignore: all_or(&detection.ignore),
            text: globs(&detection.force_file_type.text),
            binary: globs(&detection.force_file_type.binary),
            all_binaries: !detection.ignore_binary_files
                && file.text.contains("ignore_binary_files:"),
            no_link: globs(&build.always_copy_files),
            skip_pyc: globs(&build.python.skip_pyc_compilation),
        },
        test: tests(context, &recipe.tests)?,
        about: about(context, recipe)?,
        includes_recipe: true,
        run_exports: RunExports {
            weak: dependencies(&exports.weak),
            strong: dependencies(&exports.strong),
            noarch: dependencies(&exports.noarch),
            weak_constrains: dependencies(&exports.weak_constraints),
            strong_constrains: dependencies(&exports.strong_constraints),
        },
        build_string: BuildString::Explicit(build.string.as_str().unwrap_or("0").to_owned()),
        step,
    })
}

fn compiled(list: &[GlobWithSource]) -> Globs {
    Globs::compiled(list.iter().map(|glob| (glob.source(), glob.glob())))
}

fn globs(list: &GlobVec) -> Globs {
    compiled(list.include_globs()).without(compiled(list.exclude_globs()))
}

fn all_or(list: &AllOrGlobVec) -> Globs {
    match list {
        AllOrGlobVec::All(all) => Globs::all_or_none(*all),
        AllOrGlobVec::SpecificPaths(list) => globs(list),
    }
}

/// All tests share one environment; each script runs in a subshell of its own.
fn tests(context: &Context, entries: &[TestType]) -> Result<Test> {
    let mut test = Test::default();
    for entry in entries {
        match entry {
            TestType::Python { python } => test.imports.extend(python.imports.iter().cloned()),
            TestType::PackageContents { package_contents } => {
                contents(context, package_contents, &mut test)?
            }
            TestType::Commands(commands) => {
                test.requires.extend(
                    dependencies(&commands.requirements.run)
                        .into_iter()
                        .chain(dependencies(&commands.requirements.build)),
                );
                test.files = std::mem::take(&mut test.files).or(globs(&commands.files.recipe));
                test.source_files =
                    std::mem::take(&mut test.source_files).or(globs(&commands.files.source));
                match step::script(context, &commands.script)?.filter(|_| {
                    !matches!(
                        commands.script.content,
                        rattler_build_script::ScriptContent::Default
                    )
                }) {
                    Some(script) if script.language == Language::Bash => {
                        let exports = commands.script.env.iter().map(|(name, value)| {
                            format!("export {name}='{}'", value.replace('\'', r"'\''"))
                        });
                        let lines: Vec<_> = exports
                            .chain(script.text.lines().map(str::to_owned))
                            .collect();
                        test.commands.extend(
                            ["(".to_owned()]
                                .into_iter()
                                .chain(lines)
                                .chain([")".to_owned()]),
                        );
                    }
                    other => test.scripts.extend(other),
                }
            }
            TestType::Perl { .. } => warn_unsupported(context.file, "perl"),
            TestType::R { .. } => warn_unsupported(context.file, "r"),
            TestType::Ruby { .. } => warn_unsupported(context.file, "ruby"),
            TestType::Downstream(_) => warn_unsupported(context.file, "downstream"),
        }
    }
    Ok(test)
}

fn contents(context: &Context, checks: &PackageContentsTest, test: &mut Test) -> Result<()> {
    if checks.strict {
        warn_unsupported(context.file, "strict");
    }
    let places = if context.target.is_windows() {
        [
            "Library/include/NAME",
            "{Library/bin,Scripts}/NAME{,.exe,.bat}",
            "Library/{bin,lib}/NAME{,.dll,.lib}",
            "Lib/site-packages/NAME",
        ]
    } else {
        [
            "include/NAME",
            "bin/NAME",
            "lib/{NAME,NAME.so*,libNAME.so*}",
            "lib/python*/site-packages/NAME",
        ]
    };
    let lists = [
        &checks.include,
        &checks.bin,
        &checks.lib,
        &checks.site_packages,
    ];
    for (place, list) in places
        .into_iter()
        .zip(lists)
        .chain([("NAME", &checks.files)])
    {
        let pattern = |glob: &GlobWithSource| match (
            glob.source().trim_end_matches('/'),
            place.contains("site-packages"),
        ) {
            (module, true) if !module.contains('/') && !module.ends_with(".py") => {
                place.replace("NAME", &module.replace('.', "/")) + "{.py,/__init__.py}"
            }
            (name, _) => place.replace("NAME", name) + "{,/**}",
        };
        for (written, patterns) in [
            (&list.exists, &mut test.must_contain),
            (&list.not_exists, &mut test.must_not_contain),
        ] {
            let more = Globs::flat(
                &written
                    .include_globs()
                    .iter()
                    .map(pattern)
                    .collect::<Vec<_>>(),
            );
            *patterns = std::mem::take(patterns).or(more.map_err(|error| {
                problem_at(context.file, "package_contents", &error.to_string())
            })?);
        }
    }
    Ok(())
}

fn about(context: &Context, recipe: &stage1::Recipe) -> Result<About> {
    let about = &recipe.about;
    let texts = [
        ("home", about.homepage.as_ref().map(ToString::to_string)),
        (
            "dev_url",
            about.repository.as_ref().map(ToString::to_string),
        ),
        (
            "doc_url",
            about.documentation.as_ref().map(ToString::to_string),
        ),
        ("license", about.license.as_ref().map(ToString::to_string)),
        ("license_family", about.license_family.clone()),
        ("summary", about.summary.clone()),
        ("description", about.description.clone()),
    ];
    let mut fields: BTreeMap<_, _> = texts
        .into_iter()
        .filter_map(|(key, text)| Some((key.to_owned(), text?.into())))
        .collect();
    let extra = recipe
        .extra
        .extra
        .iter()
        .filter(|(key, _)| *key != "repack");
    fields.insert(
        "extra".into(),
        extra
            .filter_map(|(key, value)| Some((key.clone(), serde_json::to_value(value).ok()?)))
            .collect(),
    );
    let written = about.license_file.iter().flat_map(|files| files.entries());
    let relative = written.map(|entry| entry.resolve(|_| Some(".".into())).display().to_string());
    let license_files = relative
        .map(|pattern| Globs::tree(&[pattern]))
        .collect::<Result<_, _>>();
    Ok(About {
        fields,
        license_files: license_files
            .map_err(|error| problem_at(context.file, "license_file", &error.to_string()))?,
    })
}
