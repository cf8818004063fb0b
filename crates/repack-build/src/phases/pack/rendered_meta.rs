//! `info/recipe/meta.yaml`, as conda-build writes it.

use std::collections::BTreeMap;

use rattler_conda_types::RepoDataRecord;
use rattler_conda_types::package::RunExportsJson;
use repack_recipe::{Plan, Source};
use serde::Serialize;

use crate::phases::audit::AuditedOutput;

/// A `meta.yaml` with nothing left to evaluate. The fields are in alphabetical order.
#[derive(Serialize)]
pub(super) struct RenderedMeta<'a> {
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

impl<'a> RenderedMeta<'a> {
    pub fn new(audited: &'a AuditedOutput, plan: &'a Plan) -> Self {
        let solved = &audited.locked.solved;
        let output = &solved.output;
        let checksums = |source: &'a Source| {
            source
                .checksums
                .iter()
                .map(|checksum| (checksum.algorithm.name(), checksum.hex.as_str()))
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
