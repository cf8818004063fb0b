//! `repack render`.

mod row;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use repack_recipe::{Alternatives, Origin, Plan, Source};

use super::gpus::GpuOption;
use super::recipes::Selection;
use crate::context::Context;
use crate::network::Network;
use crate::output::{self, pairs};
use row::{Row, public};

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

struct Rendered {
    job: Alternatives,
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
    if !args.solve
        && rendered
            .iter()
            .any(|job| has_run_exports_to_come(&job.job.preferred))
    {
        output::message(
            "A build string may change with the dependencies; --solve shows the final one.",
        );
    }
    Ok(())
}

/// conda-build hashes the virtual packages that run exports bring, such as a compiler's `__glibc`.
fn has_run_exports_to_come(plan: &Plan) -> bool {
    plan.steps().any(|step| {
        let requirements = &step.requirements;
        step.conda_build_rules.is_some()
            && !(requirements.build.is_empty() && requirements.host.is_empty())
    })
}

/// Rendering works, but the build would not.
fn warn_of_batch_scripts(jobs: &[Alternatives]) {
    let refusals = jobs
        .iter()
        .filter_map(|job| repack_build::refuse_batch_scripts(&job.preferred).err());
    for warning in BTreeSet::from_iter(refusals.map(|error| output::explained(&error))) {
        output::warning(warning);
    }
}

impl Rendered {
    fn details(&self) -> Vec<String> {
        let Alternatives {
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
