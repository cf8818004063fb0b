//! What `render` knows of each output. Serialized, it is the JSON that other programs read.

use std::collections::BTreeMap;

use rattler_conda_types::Subdir;
use rattler_conda_types::package::RunExportsJson;
use repack_digest::Algorithm;
use repack_http::redact;
use repack_recipe::{Alternatives, Finalized, Origin, Output, Plan, Source, exported_specs};
use serde::Serialize;

use crate::context::Context;
use crate::output::{masked, pairs};

/// One output of one job.
#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    version: String,
    subdir: Subdir,
    build_number: u64,
    pub build: String,
    variant: BTreeMap<String, String>,
    sources: Vec<ShownSource>,
    test_commands: Vec<String>,
    fallbacks: Vec<Fallback>,
    recipe: String,
    target_platform: Subdir,
    variant_args: Vec<String>,
    #[serde(flatten)]
    solved: Option<Dependencies>,
}

#[derive(Serialize)]
struct Fallback {
    alternative: BTreeMap<String, String>,
    sources: Vec<ShownSource>,
}

#[derive(Serialize)]
struct ShownSource {
    urls: Vec<String>,
    #[serde(flatten)]
    other: Option<OtherOrigin>,
    sha256: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum OtherOrigin {
    Path {
        path: String,
    },
    Git {
        git: String,
        revision: Option<String>,
    },
    Wheel {
        wheel: String,
        version: String,
    },
}

#[derive(Serialize)]
struct Dependencies {
    depends: Vec<String>,
    constrains: Vec<String>,
    run_exports: RunExportsJson,
}

pub(super) fn public(text: &str) -> String {
    redact(&masked(text))
}

impl ShownSource {
    fn all(plan: &Plan, output: &Output) -> Vec<Self> {
        plan.sources_of(output).map(Self::new).collect()
    }

    fn new(source: &Source) -> Self {
        let sha256 = source
            .checksums
            .iter()
            .find(|checksum| checksum.algorithm == Algorithm::Sha256);
        let mut shown = Self {
            urls: Vec::new(),
            other: None,
            sha256: sha256.map(|checksum| checksum.hex.clone()),
        };
        match source.origin.clone() {
            Origin::Urls(urls) => shown.urls = urls.iter().map(|url| public(url)).collect(),
            Origin::Path(path) => {
                shown.other = Some(OtherOrigin::Path {
                    path: path.display().to_string(),
                })
            }
            Origin::Git { url, revision } => {
                shown.other = Some(OtherOrigin::Git {
                    git: public(&url),
                    revision,
                })
            }
            Origin::Wheel {
                project, version, ..
            } => {
                shown.other = Some(OtherOrigin::Wheel {
                    wheel: project,
                    version,
                })
            }
        }
        shown
    }
}

impl Row {
    pub fn new(
        job: &Alternatives,
        output: &Output,
        finalized: Option<Finalized>,
        context: &Context,
    ) -> Self {
        let plan = &job.preferred;
        let fallback = |plan: &Plan| {
            let same = plan
                .outputs
                .iter()
                .find(|other| other.step.name == output.step.name)?;
            Some(Fallback {
                alternative: plan.alternative.clone(),
                sources: ShownSource::all(plan, same),
            })
        };
        let variant = finalized
            .as_ref()
            .map_or(&output.hashed_variant, |finalized| &finalized.hash_input);
        Self {
            name: output.step.name.clone(),
            version: output.step.version.clone(),
            subdir: output.subdir,
            build_number: output.step.build_number,
            build: finalized.as_ref().map_or_else(
                || output.unsolved_build_string(),
                |finalized| finalized.build.clone(),
            ),
            variant: variant
                .iter()
                .map(|(key, value)| (key.clone(), public(value)))
                .collect(),
            sources: ShownSource::all(plan, output),
            test_commands: output
                .test
                .shell_commands()
                .iter()
                .map(|command| masked(command))
                .collect(),
            fallbacks: job.fallbacks.iter().filter_map(fallback).collect(),
            recipe: context.catalog.argument_for(&plan.recipe),
            target_platform: plan.target,
            // With no fallback the alternative is fixed, perhaps by the user, and a build must not choose again.
            variant_args: plan
                .selection
                .iter()
                .chain(plan.alternative.iter().filter(|_| job.fallbacks.is_empty()))
                .map(|(key, value)| format!("--variant={key}={value}"))
                .collect(),
            solved: finalized.map(
                |Finalized {
                     depends,
                     constrains,
                     run_exports,
                     ..
                 }| Dependencies {
                    depends,
                    constrains,
                    run_exports,
                },
            ),
        }
    }

    pub fn table_line(&self) -> String {
        let Self {
            name,
            version,
            build,
            subdir,
            ..
        } = self;
        let is_shown = |key: &str| key != "target_platform" && !key.starts_with("__");
        let variant = pairs(self.variant.iter().filter(|(key, _)| is_shown(key)));
        format!("{name}\t{version}\t{build}\t{subdir}\t{variant}")
    }

    pub fn dependency_lines(&self) -> Vec<String> {
        let Some(Dependencies {
            depends,
            constrains,
            run_exports,
        }) = &self.solved
        else {
            return Vec::new();
        };
        let exports: Vec<_> = exported_specs(run_exports).cloned().collect();
        let mut lines = Vec::new();
        for (verb, specs) in [
            ("depends on", depends),
            ("constrains", constrains),
            ("exports", &exports),
        ] {
            if !specs.is_empty() {
                lines.push(format!("  {} {verb}: {}", self.name, specs.join("; ")));
            }
        }
        lines
    }
}
