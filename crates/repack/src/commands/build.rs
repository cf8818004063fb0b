//! `repack build`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_build::{
    Builder, Built, BuiltPackage, Job, Observer, Options, Outcome, Placed, Recorded, Reporter,
    in_dependency_order, only_recorded_variants, slim_spec,
};
use repack_recipe::Plan;
use repack_sandbox::Code;

use super::gpus;
use super::packing::Packing;
use super::recipes::Selection;
use super::sign::SignOption;
use crate::context::{self, Context};
use crate::findings;
use crate::network::Network;
use crate::output::{self, pairs};
use crate::progress::Progress;
use crate::sandbox::SandboxArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    packing: Packing,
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
    /// Build an earlier package again with every choice that it records, or fail; repeatable
    #[arg(long, value_name = "PACKAGE")]
    locked: Vec<PathBuf>,
    #[command(flatten)]
    pub signing: SignOption,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
}

fn options(args: &Args, context: &Context) -> Result<Options> {
    let locked = args.locked.iter().map(|package| Recorded::read(package));
    Ok(Options {
        test: !args.no_test,
        force: args.force,
        skip_existing: args.skip_existing,
        keep_going: args.keep_going,
        locked: locked.collect::<Result<_, _>>()?,
        ..args.packing.options(context)?
    })
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let start = Instant::now();
    let options = options(&args, context)?;
    let budget = args.packing.budget()?;
    let jobs = args.selection.jobs(context, &args.network)?;
    let session = context.session(&args.network, Some(&options.output))?;
    args.sandbox
        .announce(session.services.runner.sandbox(), Code::Script)?;
    let builder = Builder {
        services: &session.services,
        environments: &session.services.environments()?,
        budget: &budget,
        load_command: &context::load_command()?,
        credentials: &session.credentials,
        options: &options,
    };
    let mut choices = [options.gpus.clone()]
        .into_iter()
        .chain(options.locked.iter().map(Recorded::gpus));
    let slimmed_for = choices.find(|gpus| !gpus.is_empty()).unwrap_or_default();
    gpus::warn_of_licence(&slimmed_for);
    let mut report = Report {
        context,
        has_slim_build: false,
        keep_going: args.keep_going,
        built: 0,
        failed: Vec::new(),
        last: None,
        error: None,
    };
    let jobs = in_dependency_order(only_recorded_variants(jobs, &options.locked)?)?;
    let jobs = jobs.into_iter().map(Job::from).collect();
    repack_build::build_all(jobs, builder, &mut report, &session.task);
    if let Some(error) = report.error {
        return Err(error);
    }
    let count = report.built + report.failed.len();
    if count > 1 {
        let seconds = start.elapsed().as_secs_f64();
        output::message(format!(
            "{} of {} done in {seconds:.0} s",
            report.built,
            output::count(count, "build")
        ));
    }
    if let Some(Installable {
        name,
        target,
        is_slim,
    }) = &report.last
    {
        if !options.gpus.is_empty() && !report.has_slim_build {
            gpus::warn_that_nothing_is_slim(&options.gpus);
        }
        let spec = if *is_slim {
            format!("'{}'", slim_spec(name, &slimmed_for))
        } else {
            name.clone()
        };
        args.packing
            .say_how_to_install(name, *target, &["conda-forge".into()], &spec)?;
    }
    if !report.failed.is_empty() {
        bail!("not built: {}", report.failed.join("; "));
    }
    Ok(())
}

struct Report<'a> {
    context: &'a Context,
    keep_going: bool,
    built: usize,
    has_slim_build: bool,
    /// The jobs' titles.
    failed: Vec<String>,
    last: Option<Installable>,
    /// What ends the command.
    error: Option<anyhow::Error>,
}

struct Installable {
    name: String,
    target: Subdir,
    is_slim: bool,
}

impl Observer for Report<'_> {
    fn start(&mut self, job: &Job, number: usize, count: usize) -> Arc<dyn Reporter> {
        let label = if count > 1 {
            format!("[{number}/{count}] ")
        } else {
            String::new()
        };
        output::message(format!("{label}Building {}", title(job.first_plan())));
        Arc::new(Progress { label })
    }

    fn conclude(&mut self, job: &Job, outcome: Outcome) {
        let plan = job.first_plan();
        self.context.interruption.stop_if_begun();
        match outcome {
            Outcome::Built(built) => {
                self.built += 1;
                self.last = Installable::of(plan, &built);
                self.has_slim_build |= self.last.as_ref().is_some_and(|last| last.is_slim);
                if let Err(error) = summarize(&built) {
                    self.error.get_or_insert(error.into());
                }
            }
            Outcome::Failed(failure) if self.keep_going => {
                output::error(&findings::explain(failure));
                self.failed.push(title(plan));
            }
            Outcome::Failed(failure) => self.error = Some(findings::explain(failure)),
            Outcome::NeedsFailed(name) => {
                output::message(format!(
                    "skipped: {} needs {name}, which failed",
                    title(plan)
                ));
                self.failed.push(title(plan));
            }
        }
    }
}

impl Installable {
    /// The package that is named like the recipe, or else the last. A slim one comes before any other.
    fn of(plan: &Plan, built: &Built) -> Option<Self> {
        let rank = |package: &&BuiltPackage| {
            (
                package.slimming.is_some(),
                plan.main_package.as_deref() == Some(package.record.name.as_source()),
            )
        };
        let package = built.packages.iter().max_by_key(rank)?;
        Some(Self {
            name: package.record.name.as_source().to_owned(),
            target: plan.target,
            is_slim: package.slimming.is_some(),
        })
    }
}

fn title(plan: &Plan) -> String {
    if plan.selection.is_empty() {
        return format!("{} for {}", plan.name, plan.target);
    }
    format!(
        "{} for {} ({})",
        plan.name,
        plan.target,
        pairs(&plan.selection)
    )
}

fn summarize(built: &Built) -> io::Result<()> {
    findings::print(&built.findings);
    for package in &built.packages {
        describe(package)?;
    }
    if !built.alternative.is_empty() {
        output::message(format!("  from:  {}", pairs(&built.alternative)));
    }
    let phases = built
        .phases
        .iter()
        .map(|time| format!("{} {:.1}", time.phase, time.spent.as_secs_f64()));
    output::message(format!(
        "  time:  {:.1} s ({})",
        built.elapsed.as_secs_f64(),
        output::joined(phases, ", ")
    ));
    // For scripts. A terminal has just shown the same names.
    if !io::stdout().is_terminal() {
        for package in &built.packages {
            output::data(package.file.display())?;
        }
    }
    Ok(())
}

fn describe(package: &BuiltPackage) -> io::Result<()> {
    let file = package.file.display();
    let size = output::size(fs_err::metadata(&package.file)?.len());
    output::message(match package.placed {
        Placed::Published => format!("Built {file} ({size})"),
        Placed::Unchanged => format!(
            "Kept {file} ({size}): its inputs and its contents are unchanged; --force replaces it"
        ),
        Placed::Skipped => format!("Skipped {file}: it already exists"),
    });
    gpus::say_what_was_saved(package.slimming);
    if package.placed != Placed::Skipped {
        let tests = package
            .tested
            .as_ref()
            .map_or("skipped (--no-test)".into(), findings::test_summary);
        output::message(format!("  tests: {tests}"));
    }
    if !package.supplied.is_empty() {
        output::message(format!(
            "  needs: {}",
            findings::supplied_summary(&package.supplied)
        ));
    }
    Ok(())
}
