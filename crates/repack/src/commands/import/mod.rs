//! `repack import`.

mod report;
mod wheels;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use repack_audit::Lint;
use repack_build::{Builder, Options, Stack, is_slim_build};
use repack_import::{Import, ImportRequest};

use super::gpus;
use super::packing::Packing;
use crate::context::{self, Context};
use crate::network::Network;
use crate::{findings, output};
use report::TestResult;
use wheels::{Chosen, Wheels};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    wheels: Wheels,
    /// Convert the dependencies that the channels have, too
    #[arg(long)]
    self_contained: bool,
    /// Show what would become of each project, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    packing: Packing,
    /// Publish without installing the stack
    #[arg(long)]
    no_test: bool,
    /// Do not import this module in the test; repeatable
    #[arg(long, value_name = "MODULE")]
    skip_import: Vec<String>,
    /// Accept what this lint finds; repeatable
    #[arg(long, value_name = "LINT", value_parser = PossibleValuesParser::new(Lint::NAMES), hide_possible_values = true)]
    allow: Vec<String>,
    /// Convert and test again what the channel has, and replace it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    network: Network,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let start = Instant::now();
    let options = Options {
        force: args.force,
        ..args.packing.options(context)?
    };
    let budget = args.packing.budget()?;
    let Chosen {
        mut choice,
        indexes,
        is_from_lock,
    } = args.wheels.choose(&args.network, context)?;
    let target = choice.target;
    choice.is_self_contained |= args.self_contained;

    let mut network = args.network.clone();
    network.index_access = indexes.access.clone();
    let session = context.session(&network, None)?;
    let task = &session.task;
    let builder = Builder {
        services: &session.services,
        environments: &session.services.environments()?,
        budget: &budget,
        load_command: &context::load_command()?,
        credentials: &session.credentials,
        options: &options,
    };
    let request = ImportRequest {
        choice,
        indexes: &indexes,
        allowed: &args.allow,
        skipped_modules: &args.skip_import,
    };
    let import = Import::plan(request, builder.services, builder.environments, task)?;
    if args.dry_run {
        return report::dry_run(&import, &options);
    }

    gpus::warn_of_licence(&options.gpus);
    let stack = Stack::pack(&import.members, builder, task).inspect_err(|error| {
        if let repack_build::Error::Findings { findings, .. } = error {
            findings::print_for_wheels(findings);
        }
    })?;
    let tested = if args.no_test {
        TestResult::Skipped("--no-test")
    } else if stack.packages.iter().any(|package| package.is_new()) {
        TestResult::Ran(stack.test(&import.members, builder, task)?)
    } else {
        TestResult::Skipped("nothing is new; --force tests again")
    };
    stack.publish(&options, task)?;
    report::summarize(&import, &stack, &tested)?;
    if !is_from_lock {
        let path = import.write_lock_file(Path::new(""))?;
        output::message(format!("  lock:  {}", path.display()));
    }
    output::message(format!("  time:  {:.1} s", start.elapsed().as_secs_f64()));

    let mut builds = stack
        .packages
        .iter()
        .map(|package| &package.record.package_record.build);
    if !options.gpus.is_empty() && !builds.any(|build| is_slim_build(build.as_str())) {
        gpus::warn_that_nothing_is_slim(&options.gpus);
    }
    let named = import.named_packages();
    let mut specs = vec![format!("python={}", target.python)];
    specs.extend(report::specs_to_install(&named, &stack)?);
    let specs = Vec::from_iter(specs.iter().map(String::as_str));
    args.packing
        .say_how_to_install(named[0], target.subdir(), &specs)
}
