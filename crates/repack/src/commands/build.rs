//! `repack build`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Result, anyhow, bail};
use repack_build::{Builder, Built, Options, Placed};
use repack_error::Hinted;
use repack_package::{Compression, Info};
use repack_recipe::Plan;

use super::recipes::{Selection, pairs};
use crate::context::{Context, Network};
use crate::{findings, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The channel that receives the packages, and the first source of dependencies
    #[arg(long, default_value = "channel", value_name = "DIR")]
    output_dir: PathBuf,
    /// How hard to compress
    #[arg(long, default_value = "default", value_name = "fast|default|max")]
    compression: Compression,
    /// Run neither the recipe's tests nor the load test
    #[arg(long)]
    no_test: bool,
    /// Leave out a build whose packages are all in the channel
    #[arg(long)]
    skip_existing: bool,
    /// After a failure, go on with the builds that do not need it
    #[arg(long)]
    keep_going: bool,
    /// Replace a package of the same name in the channel
    #[arg(long)]
    force: bool,
    /// Use the environments and the date that an earlier package records; repeatable
    #[arg(long, value_name = "PACKAGE")]
    locked: Vec<PathBuf>,
    #[command(flatten)]
    network: Network,
}

fn options(args: &Args, context: &Context) -> Result<Options> {
    let wrong = |text| {
        anyhow!(Hinted::new(
            format!("SOURCE_DATE_EPOCH is `{text}`"),
            "set it to a number of seconds, as `date +%s` prints"
        ))
    };
    let mut fixed = context
        .variable("SOURCE_DATE_EPOCH")
        .map(|text| {
            text.trim()
                .parse::<u32>()
                .map(u64::from)
                .map_err(|_| wrong(text))
        })
        .transpose()?;
    let mut locked = Vec::new();
    for package in &args.locked {
        let read = || {
            Info::read(package).and_then(|info| {
                Ok((
                    info.index()?,
                    info.provenance()?,
                    info.json::<serde_json::Value>("index.json")?,
                ))
            })
        };
        let (index, provenance, fields) = read().with_context(|| package.display().to_string())?;
        let provenance = provenance.with_context(|| {
            format!(
                "{} records no environments, since repack did not build it",
                package.display()
            )
        })?;
        fixed = fixed.or(fields
            .and_then(|fields| fields["timestamp"].as_u64())
            .map(|milliseconds| milliseconds / 1000));
        locked.push((index.name.as_normalized().to_owned(), provenance));
    }
    if args.output_dir.to_string_lossy().contains("://") {
        bail!(Hinted::new(
            "--output-dir must be a folder",
            format!(
                "build into one, then run `repack publish --to {}`",
                args.output_dir.display()
            )
        ));
    }
    Ok(Options {
        output: args.output_dir.clone(),
        compression: args.compression,
        timestamp: fixed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs()),
        is_timestamp_fixed: fixed.is_some(),
        test: !args.no_test,
        force: args.force,
        skip_existing: args.skip_existing,
        locked,
    })
}

fn title(plan: &Plan) -> String {
    let variant = if plan.selection.is_empty() {
        String::new()
    } else {
        format!(" ({})", pairs(&plan.selection))
    };
    format!("{} for {}{variant}", plan.name, plan.target)
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (start, options, jobs) = (
        Instant::now(),
        options(&args, context)?,
        args.selection.jobs(context)?,
    );
    let workshop = context.workshop(&args.network, Some(&args.output_dir))?;
    let builder = Builder {
        workshop: &workshop,
        options,
    };
    let (mut failed, mut last) = (Vec::new(), None);
    for (index, (job, needs)) in jobs.iter().enumerate() {
        let title = title(&job.preferred);
        // Another variant of the needed recipe may be all that this one needs.
        let has_failed = |needed: &usize| {
            needs
                .iter()
                .filter(|other| {
                    jobs[**other].0.preferred.recipe == jobs[*needed].0.preferred.recipe
                })
                .all(|other| failed.contains(other))
        };
        if let Some(needed) = needs.iter().copied().find(has_failed) {
            output::message(format!(
                "skipped: {title} needs {}, which failed",
                jobs[needed].0.preferred.name
            ));
            failed.push(index);
            continue;
        }
        output::message(format!("Building {title}"));
        let (outcome, phases) = (builder.build(job), context.progress.finish());
        context.finish();
        match outcome.map_err(findings::explain) {
            Ok(built) => {
                summarize(&built, &phases)?;
                let main = built
                    .packages
                    .iter()
                    .find(|package| package.name == job.preferred.name.trim_end_matches("-split"));
                last = main
                    .or(built.packages.last())
                    .map(|package| (package.name.clone(), job.preferred.target));
            }
            Err(error) if args.keep_going => {
                output::error(&error);
                failed.push(index);
            }
            Err(error) => return Err(error),
        }
    }
    if jobs.len() > 1 {
        output::message(format!(
            "{} of {} done in {:.0} s",
            jobs.len() - failed.len(),
            output::count(jobs.len(), "build"),
            start.elapsed().as_secs_f64()
        ));
    }
    if let Some((name, target)) = last {
        let platform = if Some(target) == rattler_conda_types::Subdir::current() {
            String::new()
        } else {
            format!(" --platform {target}")
        };
        let channel = Path::new(".")
            .join(
                args.output_dir
                    .strip_prefix(".")
                    .unwrap_or(&args.output_dir),
            )
            .display()
            .to_string();
        output::message(format!(
            "Install with: micromamba create -n {name}{platform} -c {} -c conda-forge {name}",
            shlex::try_quote(&channel)?
        ));
    }
    if !failed.is_empty() {
        bail!(
            "not built: {}",
            output::joined(
                failed.iter().map(|index| title(&jobs[*index].0.preferred)),
                "; "
            )
        );
    }
    Ok(())
}

fn summarize(built: &Built, phases: &[(&str, Duration)]) -> Result<()> {
    findings::print(&built.findings);
    for package in &built.packages {
        let (file, size) = (
            package.file.display(),
            output::size(fs_err::metadata(&package.file)?.len()),
        );
        output::message(match package.placed {
            Placed::Published => format!("Built {file} ({size})"),
            Placed::Unchanged => {
                format!(
                    "Kept {file} ({size}): the recipe and its sources are unchanged; --force replaces it"
                )
            }
            Placed::Diverged => format!(
                "Kept {file} ({size}): the recipe and its sources are unchanged, yet this build gave other files; --force replaces it"
            ),
            Placed::Skipped => format!("Skipped {file}: it already exists"),
        });
        if matches!(package.placed, Placed::Published | Placed::Unchanged) {
            output::message(format!(
                "  tests: {}",
                package
                    .tested
                    .as_ref()
                    .map_or("skipped (--no-test)".into(), findings::test_summary)
            ));
        }
        if !package.supplied.is_empty() {
            output::message(format!(
                "  needs: {}",
                findings::supplied_summary(&package.supplied)
            ));
        }
    }
    if !built.alternative.is_empty() {
        output::message(format!("  from:  {}", pairs(&built.alternative)));
    }
    let each = output::joined(
        phases
            .iter()
            .map(|(name, time)| format!("{name} {:.1}", time.as_secs_f64())),
        ", ",
    );
    output::message(format!(
        "  time:  {:.1} s ({each})",
        phases
            .iter()
            .map(|(_, time)| time.as_secs_f64())
            .sum::<f64>()
    ));
    // For scripts. A terminal has just shown the same names.
    let mut files = built
        .packages
        .iter()
        .filter(|_| !std::io::stdout().is_terminal());
    Ok(files.try_for_each(|package| output::data(package.file.display()))?)
}
