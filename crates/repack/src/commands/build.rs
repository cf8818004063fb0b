//! `repack build`.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;
use repack_build::{
    Builder, Built, BuiltPackage, Observer, Options, Outcome, Placed, Recorded, Reporter,
};
use repack_error::Hinted;
use repack_package::Compression;
use repack_recipe::Plan;

use super::recipes::{Selection, pairs};
use crate::context::{self, Context, Network};
use crate::progress::Progress;
use crate::{findings, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The channel that receives the packages, and the first source of dependencies
    #[arg(long, default_value = "channel", value_name = "DIR")]
    output_dir: PathBuf,
    /// How hard to compress [default: default]
    #[arg(long, value_name = "fast|default|max")]
    compression: Option<Compression>,
    /// The threads that all builds share; 1 also runs them one at a time [default: the number of cores]
    #[arg(short = 'j', long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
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
    network: Network,
}

fn options(args: &Args, context: &Context) -> Result<Options> {
    if args.output_dir.to_string_lossy().contains("://") {
        let hint = format!(
            "build into one, then run `repack publish --to {}`",
            args.output_dir.display()
        );
        bail!(Hinted::new("--output-dir must be a folder", hint));
    }
    let seconds = |text: &str| {
        let hint = "set it to a number of seconds, as `date +%s` prints";
        let seconds = text.trim().parse::<u32>().map(u64::from);
        seconds.map_err(|_| Hinted::new(format!("SOURCE_DATE_EPOCH is `{text}`"), hint))
    };
    let locked = args.locked.iter().map(|package| Recorded::read(package));
    Ok(Options {
        output: args.output_dir.clone(),
        compression: args.compression,
        now: SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
        source_date_epoch: context
            .variable("SOURCE_DATE_EPOCH")
            .map(seconds)
            .transpose()?,
        test: !args.no_test,
        force: args.force,
        skip_existing: args.skip_existing,
        keep_going: args.keep_going,
        locked: locked.collect::<Result<_, _>>()?,
    })
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let start = Instant::now();
    let options = options(&args, context)?;
    let budget = context::budget(args.jobs);
    rayon::ThreadPoolBuilder::new()
        .num_threads(budget.threads())
        .build_global()?;
    let jobs = args.selection.jobs(context, &args.network)?;
    let session = context.session(&args.network, Some(&args.output_dir))?;
    let builder = Builder {
        services: &session.services,
        environments: &session.services.environments()?,
        budget: &budget,
        load_command: &context::load_command()?,
        credentials: &session.credentials,
        options: &options,
    };
    let mut report = Report {
        context,
        keep_going: args.keep_going,
        built: 0,
        failed: Vec::new(),
        last: None,
        error: None,
    };
    repack_build::build_all(jobs, builder, &mut report, &session.task)?;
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
    if let Some(installable) = &report.last {
        output::message(format!(
            "Install with: {}",
            installable.command(&args.output_dir)?
        ));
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
    /// The jobs' titles.
    failed: Vec<String>,
    last: Option<Installable>,
    /// What ends the command.
    error: Option<anyhow::Error>,
}

struct Installable {
    name: String,
    target: Subdir,
}

impl Observer for Report<'_> {
    fn start(&mut self, plan: &Plan, number: usize, count: usize) -> Arc<dyn Reporter> {
        let label = if count > 1 {
            format!("[{number}/{count}] ")
        } else {
            String::new()
        };
        output::message(format!("{label}Building {}", title(plan)));
        Arc::new(Progress { label })
    }

    fn conclude(&mut self, plan: &Plan, outcome: Outcome) {
        self.context.stop_if_interrupted();
        match outcome {
            Outcome::Built(built) => {
                self.built += 1;
                self.last = Installable::of(plan, &built);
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
    /// The package that is named like the recipe, or else the last.
    fn of(plan: &Plan, built: &Built) -> Option<Self> {
        let main = built
            .packages
            .iter()
            .find(|package| package.name == plan.name.trim_end_matches("-split"));
        let name = main.or(built.packages.last())?.name.clone();
        Some(Self {
            name,
            target: plan.target,
        })
    }

    fn command(&self, channel: &Path) -> Result<String> {
        let Self { name, target } = self;
        let platform = if Some(*target) == Subdir::current() {
            String::new()
        } else {
            format!(" --platform {target}")
        };
        // Without `./`, a client would take the folder for a channel's name.
        let channel = Path::new(".").join(channel.strip_prefix(".").unwrap_or(channel));
        let channel = shlex::try_quote(&channel.to_string_lossy())?.into_owned();
        Ok(format!(
            "micromamba create -n {name}{platform} -c {channel} -c conda-forge {name}"
        ))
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
