//! `repack render`.

use std::path::PathBuf;

use anyhow::Result;
use repack_http::redact;
use repack_recipe::{Finalized, Job, Origin, Output, Plan, Source};
use serde_json::{Value, json};

use super::recipes::{Selection, pairs};
use crate::context::{Context, Network};
use crate::output::{self, joined};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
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

struct Row<'a> {
    job: &'a Job,
    output: &'a Output,
    solved: Option<Finalized>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let jobs = args.selection.jobs(context)?;
    let workshop = args
        .solve
        .then(|| context.workshop(&args.network, Some(&args.output_dir)))
        .transpose()?;
    let mut rows = Vec::new();
    for (job, _) in &jobs {
        let mut solved = workshop
            .as_ref()
            .map(|workshop| workshop.finalize(&job.preferred))
            .transpose()?
            .into_iter()
            .flatten();
        rows.extend(job.preferred.outputs.iter().map(|output| Row {
            job,
            output,
            solved: solved.next(),
        }));
    }
    if args.json {
        return Ok(output::json(&Vec::from_iter(
            rows.iter().map(|row| row.json(context)),
        ))?);
    }
    let header = (!rows.is_empty()).then(|| "NAME\tVERSION\tBUILD\tSUBDIR\tVARIANT".to_owned());
    output::table(header.into_iter().chain(rows.iter().map(Row::line)))?;
    for (job, _) in &jobs {
        output::data(format!(
            "\n{} {}",
            job.preferred.name,
            pairs(&job.preferred.selection)
        ))?;
        for (index, plan) in [&job.preferred]
            .into_iter()
            .chain(&job.fallbacks)
            .enumerate()
        {
            let label = if index == 0 {
                "source".into()
            } else {
                format!("or with {}", pairs(&plan.alternative))
            };
            plan.steps()
                .flat_map(|step| &step.sources)
                .try_for_each(|source| output::data(format!("  {label}: {}", place(source))))?;
        }
        rows.iter()
            .filter(|row| std::ptr::eq(row.job, job))
            .flat_map(Row::dependencies)
            .try_for_each(output::data)?;
    }
    Ok(())
}

fn place(source: &Source) -> String {
    match &source.origin {
        Origin::Urls(urls) => redact(&urls.join(" or ")),
        Origin::Path(path) => path.display().to_string(),
        Origin::Git { url, revision } => format!(
            "{} at {}",
            redact(url),
            revision.as_deref().unwrap_or("HEAD")
        ),
        Origin::Wheel {
            project, version, ..
        } => format!("the wheel {project}=={version}"),
    }
}

fn sources_json(plan: &Plan, output: &Output) -> Vec<Value> {
    let describe = |source: &Source| {
        let mut described = match &source.origin {
            Origin::Urls(urls) => {
                json!({ "urls": Vec::from_iter(urls.iter().map(|url| redact(url))) })
            }
            Origin::Path(path) => json!({ "urls": [], "path": path.to_string_lossy() }),
            Origin::Git { url, revision } => {
                json!({ "urls": [], "git": redact(url), "revision": revision })
            }
            Origin::Wheel {
                project, version, ..
            } => json!({ "urls": [], "wheel": project, "version": version }),
        };
        described["sha256"] = json!(
            source
                .checksums
                .iter()
                .find(|checksum| checksum.algorithm == "sha256")
                .map(|checksum| &checksum.hex)
        );
        described
    };
    plan.sources_of(output).map(describe).collect()
}

impl Row<'_> {
    fn build(&self) -> String {
        self.solved.as_ref().map_or_else(
            || self.output.unsolved_build_string(),
            |solved| solved.build.clone(),
        )
    }

    fn line(&self) -> String {
        let (step, variant) = (
            &self.output.step,
            self.output
                .hashed_variant
                .iter()
                .filter(|(key, _)| *key != "target_platform"),
        );
        format!(
            "{}\t{}\t{}\t{}\t{}",
            step.name,
            step.version,
            self.build(),
            self.output.subdir,
            redact(&pairs(variant))
        )
    }

    fn dependencies(&self) -> Vec<String> {
        let Some(Finalized {
            depends,
            constrains,
            run_exports: exports,
            ..
        }) = &self.solved
        else {
            return Vec::new();
        };
        let exported = [
            &exports.weak,
            &exports.strong,
            &exports.noarch,
            &exports.weak_constrains,
            &exports.strong_constrains,
        ]
        .map(Vec::as_slice)
        .concat();
        let lists = [
            ("depends on", depends),
            ("constrains", constrains),
            ("exports", &exported),
        ];
        lists
            .iter()
            .filter(|(_, specs)| !specs.is_empty())
            .map(|(verb, specs)| {
                format!(
                    "  {} {verb}: {}",
                    self.output.step.name,
                    joined(*specs, "; ")
                )
            })
            .collect()
    }

    fn json(&self, context: &Context) -> Value {
        let (plan, output) = (&self.job.preferred, self.output);
        let fallback = |plan: &Plan| {
            let same = plan
                .outputs
                .iter()
                .find(|other| other.step.name == output.step.name)?;
            Some(json!({ "alternative": plan.alternative, "sources": sources_json(plan, same) }))
        };
        let variant = self
            .solved
            .as_ref()
            .map_or(&output.hashed_variant, |solved| &solved.hash_input);
        let mut described = json!({
            "name": output.step.name,
            "version": output.step.version,
            "subdir": output.subdir,
            "build_number": output.step.build_number,
            "build": self.build(),
            "variant": serde_json::Map::from_iter(variant.iter().map(|(key, value)| (key.clone(), redact(value).into()))),
            "sources": sources_json(plan, output),
            "test_commands": output.test.commands,
            "fallbacks": Vec::from_iter(self.job.fallbacks.iter().filter_map(fallback)),
            "recipe": context.catalog.argument_for(&plan.recipe),
            "target_platform": plan.target,
            "variant_args": Vec::from_iter(plan.selection.iter().map(|(key, value)| format!("--variant={key}={value}"))),
        });
        if let Some(solved) = &self.solved {
            described["depends"] = json!(solved.depends);
            described["constrains"] = json!(solved.constrains);
            described["run_exports"] = json!(solved.run_exports);
        }
        described
    }
}
