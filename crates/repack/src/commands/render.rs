//! `repack render`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use rattler_conda_types::Subdir;
use rattler_conda_types::package::RunExportsJson;
use repack_http::redact;
use repack_recipe::{Finalized, Job, Origin, Output, Plan, Source, exported_specs};
use serde::Serialize;

use super::gpus::GpuOption;
use super::recipes::{Selection, pairs};
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, masked};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    gpu: GpuOption,
    /// Solve the environments, to show the final build strings and dependencies
    #[arg(long)]
    solve: bool,
    /// Print a JSON array with an object for each output and variant
    #[arg(long)]
    json: bool,
    /// With --solve, the channel that is searched first
    #[arg(long, default_value = "channel", value_name = "DIR")]
    output_dir: PathBuf,
    #[command(flatten)]
    network: Network,
}

/// One output of one job. This and the types below are the JSON that other programs read.
#[derive(Serialize)]
struct Row {
    name: String,
    version: String,
    subdir: Subdir,
    build_number: u64,
    build: String,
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

struct Rendered {
    job: Job,
    rows: Vec<Row>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let gpus = args.gpu.gpus(context)?;
    let mut for_sources = args.network.clone();
    for_sources.offline |= !args.solve;
    let jobs = repack_build::in_dependency_order(args.selection.jobs(context, &for_sources)?)?;
    warn_of_batch_scripts(&jobs);
    let mut solver = None;
    if args.solve {
        let session = context.session(&args.network, Some(&args.output_dir))?;
        solver = Some((session.services.environments()?, session));
    }
    let mut rendered = Vec::new();
    for job in jobs {
        let mut finalized = Vec::new();
        if let Some((environments, session)) = &solver {
            finalized = repack_build::finalize(
                &job.preferred,
                &gpus,
                &session.services,
                environments,
                &session.task,
            )?;
        }
        let mut finalized = finalized.into_iter();
        let mut rows: Vec<_> = job
            .preferred
            .outputs
            .iter()
            .map(|output| Row::new(&job, output, finalized.next(), context))
            .collect();
        if !gpus.is_empty() && !args.solve {
            for (row, build) in rows
                .iter_mut()
                .zip(repack_build::expected_slim_builds(&job.preferred, &gpus))
            {
                row.build = build;
            }
        }
        rendered.push(Rendered { job, rows });
    }
    if !gpus.is_empty() {
        output::message(
            "An output that turns out to have no GPU code keeps its ordinary build string.",
        );
    }
    let rows: Vec<_> = rendered.iter().flat_map(|job| &job.rows).collect();
    if args.json {
        return Ok(output::json(&rows)?);
    }
    let header = (!rows.is_empty()).then(|| "NAME\tVERSION\tBUILD\tSUBDIR\tVARIANT".to_owned());
    output::table(
        header
            .into_iter()
            .chain(rows.iter().map(|row| row.table_line())),
    )?;
    for line in rendered.iter().flat_map(Rendered::details) {
        output::data(line)?;
    }
    Ok(())
}

/// Rendering works, but the build would not.
fn warn_of_batch_scripts(jobs: &[Job]) {
    let refusals = jobs
        .iter()
        .filter_map(|job| repack_build::refuse_batch_scripts(&job.preferred).err());
    for warning in BTreeSet::from_iter(refusals.map(|error| output::explained(&error))) {
        output::warning(warning);
    }
}

impl Rendered {
    fn details(&self) -> Vec<String> {
        let Job {
            preferred,
            fallbacks,
        } = &self.job;
        let mut lines = vec![format!(
            "\n{} {}",
            preferred.name,
            pairs(&preferred.selection)
        )];
        lines.extend(source_lines("source", preferred));
        for plan in fallbacks {
            lines.extend(source_lines(
                &format!("or with {}", pairs(&plan.alternative)),
                plan,
            ));
        }
        lines.extend(self.rows.iter().flat_map(Row::dependency_lines));
        lines
    }
}

fn source_lines(label: &str, plan: &Plan) -> Vec<String> {
    let place = |source: &Source| match &source.origin {
        Origin::Urls(urls) => urls.join(" or "),
        Origin::Path(path) => path.display().to_string(),
        Origin::Git { url, revision } => {
            format!("{url} at {}", revision.as_deref().unwrap_or("HEAD"))
        }
        Origin::Wheel {
            project, version, ..
        } => format!("the wheel {project}=={version}"),
    };
    let sources = plan.steps().flat_map(|step| &step.sources);
    sources
        .map(|source| format!("  {label}: {}", public(&place(source))))
        .collect()
}

fn public(text: &str) -> String {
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
            .find(|checksum| checksum.algorithm == "sha256");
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
    fn new(job: &Job, output: &Output, finalized: Option<Finalized>, context: &Context) -> Self {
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

    fn table_line(&self) -> String {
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

    fn dependency_lines(&self) -> Vec<String> {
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
