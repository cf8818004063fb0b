//! The files under `info/` that are written from the recipe: its description, its tests and itself.

use std::collections::BTreeMap;
use std::io;

use rattler_conda_types::RepoDataRecord;
use rattler_conda_types::package::{LinkJson, NoArchLinks, PythonEntryPoints, RunExportsJson};
use repack_http::{Secrets, without_passwords};
use repack_package::{InfoFile, InfoFiles};
use repack_recipe::{Format, Language, Output, Plan, Source, Test};
use serde::Serialize;

use crate::phases::audit::AuditedOutput;

pub(super) fn info_files(
    audited: &AuditedOutput,
    plan: &Plan,
    recipe_files: &InfoFiles,
    secrets: &Secrets,
) -> io::Result<InfoFiles> {
    let output = &audited.locked.solved.output;
    let finalized = &audited.locked.solved.finalized;
    let description = |text: String| InfoFile::new(without_passwords(&secrets.mask(&text)));
    let mut info = audited.info.clone();
    // A file that the tests need may hold a secret too, but a licence is the vendor's.
    for (_, file) in info
        .iter_mut()
        .filter(|(path, _)| path.starts_with("test/") || path.starts_with("tests/"))
    {
        if let Ok(text) = std::str::from_utf8(&file.bytes) {
            file.bytes = secrets.mask(text).into_bytes();
        }
    }
    info.insert("git".into(), InfoFile::new(""));
    info.insert(
        "about.json".into(),
        description(serde_json::to_string_pretty(&output.about.fields)?),
    );
    info.insert(
        "hash_input.json".into(),
        description(serde_json::to_string_pretty(&finalized.hash_input)?),
    );
    if !finalized.run_exports.is_empty() {
        info.insert(
            "run_exports.json".into(),
            InfoFile::json(&finalized.run_exports)?,
        );
    }
    if let Some(link) = link_json(output) {
        info.insert("link.json".into(), InfoFile::json(&link)?);
    }
    for (name, text) in test_scripts(&output.test, plan.target.is_windows()) {
        info.insert(format!("test/{name}"), InfoFile::new(secrets.mask(&text)));
    }
    if !finalized.test_requires.is_empty() {
        info.insert(
            "test/test_time_dependencies.json".into(),
            InfoFile::json(&finalized.test_requires)?,
        );
    }
    if !finalized.stored_tests.is_empty() {
        let tests = secrets.mask(&yaml(&finalized.stored_tests)?);
        info.insert("tests/tests.yaml".into(), InfoFile::new(tests));
    }
    if !output.includes_recipe {
        return Ok(info);
    }

    // Laid out as conda-build and rattler-build do, so that the package can be rebuilt from it.
    let is_v1 = plan.format == Format::RattlerBuild;
    let recipe_name = plan.recipe.file_name().unwrap_or_default();
    for (path, file) in recipe_files {
        let stored = match path.as_str() {
            own if is_v1 && own == recipe_name => "recipe.yaml".into(),
            "recipe.yaml" if is_v1 => continue,
            _ if is_v1 => path.clone(),
            _ if output.stage.is_some() => format!("parent/{path}"),
            own if own == recipe_name => "meta.yaml.template".into(),
            _ => path.clone(),
        };
        info.insert(format!("recipe/{stored}"), file.clone());
    }
    let variant = description(yaml(&output.step.variant)?);
    if is_v1 {
        info.insert("recipe/variant_config.yaml".into(), variant);
    } else {
        info.insert("recipe/conda_build_config.yaml".into(), variant);
        info.insert(
            "recipe/meta.yaml".into(),
            description(yaml(&Rendered::new(audited, plan))?),
        );
    }
    Ok(info)
}

/// What installers must do beside linking the files.
fn link_json(output: &Output) -> Option<LinkJson> {
    let noarch = if output.python.is_version_independent {
        NoArchLinks::Python(PythonEntryPoints {
            entry_points: output.python.entry_points.clone(),
        })
    } else if output.is_noarch() {
        NoArchLinks::Generic
    } else {
        return None;
    };
    Some(LinkJson {
        noarch,
        package_metadata_version: 1,
    })
}

fn yaml(value: &impl Serialize) -> io::Result<String> {
    serde_yaml::to_string(value).map_err(io::Error::other)
}

/// By file name, as conda-build stores them.
fn test_scripts(test: &Test, is_windows: bool) -> BTreeMap<String, String> {
    let mut scripts: BTreeMap<_, String> = BTreeMap::new();
    let mut append = |language: Language, text: &str| {
        scripts
            .entry(format!("run_test.{}", language.interpreter().suffix))
            .or_default()
            .push_str(&format!("{text}\n"))
    };
    for (language, module) in &test.imports {
        append(*language, &language.import(module));
    }
    for script in &test.scripts {
        append(script.language, &script.text);
    }
    for command in &test.commands {
        if is_windows {
            append(
                Language::Batch,
                &format!("{command}\nIF %ERRORLEVEL% NEQ 0 exit /B 1"),
            );
        } else {
            append(Language::Bash, command);
        }
    }
    scripts
}

/// A `meta.yaml` with nothing left to evaluate. The fields are in alphabetical order.
#[derive(Serialize)]
struct Rendered<'a> {
    about: BTreeMap<&'a String, &'a serde_json::Value>,
    build: Build<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra: Option<&'a serde_json::Value>,
    package: Package<'a>,
    requirements: Requirements<'a>,
    /// Each source's checksums, by algorithm.
    source: Vec<BTreeMap<&'a str, &'a str>>,
    test: Tests<'a>,
}

#[derive(Serialize)]
struct Build<'a> {
    number: u64,
    run_exports: &'a RunExportsJson,
    string: &'a str,
}

#[derive(Serialize)]
struct Package<'a> {
    name: &'a str,
    version: &'a str,
}

#[derive(Serialize)]
struct Requirements<'a> {
    build: Vec<String>,
    host: Vec<String>,
    run: &'a [String],
    run_constrained: &'a [String],
}

#[derive(Serialize)]
struct Tests<'a> {
    commands: &'a [String],
    imports: Vec<&'a str>,
    requires: &'a [String],
}

impl<'a> Rendered<'a> {
    fn new(audited: &'a AuditedOutput, plan: &'a Plan) -> Self {
        let solved = &audited.locked.solved;
        let output = &solved.output;
        let checksums = |source: &'a Source| {
            source
                .checksums
                .iter()
                .map(|checksum| (checksum.algorithm, checksum.hex.as_str()))
                .collect()
        };
        let about = &output.about.fields;
        Self {
            about: about.iter().filter(|(key, _)| *key != "extra").collect(),
            extra: about.get("extra"),
            build: Build {
                number: output.step.build_number,
                run_exports: &solved.finalized.run_exports,
                string: &solved.finalized.build,
            },
            package: Package {
                name: &output.step.name,
                version: &output.step.version,
            },
            requirements: Requirements {
                build: solved.own.build.iter().map(exact_pin).collect(),
                host: solved.own.host.iter().map(exact_pin).collect(),
                run: &audited.index.depends,
                run_constrained: &audited.index.constrains,
            },
            source: plan.sources_of(output).map(checksums).collect(),
            test: Tests {
                commands: &output.test.commands,
                imports: output
                    .test
                    .imports
                    .iter()
                    .map(|(_, module)| module.as_str())
                    .collect(),
                requires: &solved.finalized.test_requires,
            },
        }
    }
}

fn exact_pin(record: &RepoDataRecord) -> String {
    let package = &record.package_record;
    format!(
        "{} {} {}",
        package.name.as_normalized(),
        package.version,
        package.build
    )
}
