//! `repack import`.

mod explicit;
mod overrides;
mod report;
mod script;
mod wheels;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;
use repack_audit::Lint;
use repack_build::{Builder, Built, Job, Observer, Options, Outcome, Reporter, Task};
use repack_channel::{Channel, Package};
use repack_error::Hinted;
use repack_gpu::is_slim_build;
use repack_import::{Import, ImportRequest, check_stack_name};
use repack_policy::{Candidate, Signature};
use repack_sandbox::Code;
use repack_select::Locked;
use repack_text::replace_file;

use super::download::fetch_locked;
use super::gpus;
use super::hiding::HiddenBuilds;
use super::location::Location;
use super::packing::Packing;
use super::policy::{PolicyOption, enforce};
use super::sign::SignOption;
use crate::context::{self, Context, Session};
use crate::network::Network;
use crate::progress::Progress;
use crate::sandbox::SandboxArgs;
use crate::{findings, output};
use overrides::Overrides;
use wheels::{Chosen, ImportContext, Wheels};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    wheels: Wheels,
    #[command(flatten)]
    overrides: Overrides,
    /// The name of the package that pins the whole stack [default: stack-PROJECT]
    #[arg(long)]
    name: Option<String>,
    /// Show what would become of each project, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    packing: Packing,
    /// A Python script that must pass in the installed stack
    #[arg(long, value_name = "FILE", conflicts_with = "no_test")]
    test: Option<PathBuf>,
    /// Publish without installing the stack
    #[arg(long)]
    no_test: bool,
    /// Do not import this module in the test; repeatable
    #[arg(long, value_name = "MODULE")]
    skip_import: Vec<String>,
    /// Accept what this lint finds; repeatable
    #[arg(long, value_name = "LINT", value_parser = PossibleValuesParser::new(Lint::NAMES), hide_possible_values = true)]
    allow: Vec<String>,
    /// Convert again what the channel has, and replace it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub signing: SignOption,
    #[command(flatten)]
    policy: PolicyOption,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
}

impl Args {
    /// What can be refused before the long work starts.
    fn check(&self) -> Result<()> {
        if let Some(name) = &self.name {
            check_stack_name(name)?;
        }
        // pip's `-c` names a constraints file.
        let mut channels = self.network.channels.iter();
        if let Some(file) = channels.find(|channel| Path::new(channel).is_file()) {
            bail!(Hinted::new(
                format!("{file} is a file, but -c names a conda channel"),
                format!("for pip's constraints, put the line `-c {file}` in a requirements file"),
            ));
        }
        Ok(())
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let start = Instant::now();
    let options = Options {
        force: args.force,
        test: !args.no_test,
        ..args.packing.options(context)?
    };
    args.check()?;
    let script = args.test.as_deref().map(script::checked).transpose()?;
    let code = if options.test && !args.dry_run {
        Code::Wheel
    } else {
        Code::Script
    };
    args.sandbox.announce(context.runner()?.sandbox(), code)?;
    let budget = args.packing.budget()?;
    let policy = args.policy.read()?;
    let inputs = args.wheels.inputs()?;
    let channels = wheels::channels(&inputs, &args.network, context);
    let with_channels = Network {
        channels: channels.clone(),
        ..args.network.clone()
    };
    let environments = context
        .session(&with_channels, Some(&options.output))?
        .services
        .environments()?;
    let import_context = ImportContext {
        session: &context.session(&args.network, None)?,
        environments: &environments,
        channels: &channels,
        context,
    };
    let Chosen {
        mut choice,
        indexes,
        sources,
        conda,
    } = args.wheels.choose(
        &inputs,
        args.overrides.projects_from_channels(),
        &import_context,
    )?;
    let target = choice.target;
    args.overrides.apply(&mut choice)?;
    choice.name = args.name.clone().or(choice.name);

    let mut network = args.network.clone();
    network.index_access = indexes.access.clone();
    let session = context.session(&network, None)?;
    let task = &session.task;
    let builder = Builder {
        services: &session.services,
        environments: &environments,
        budget: &budget,
        load_command: &context::load_command()?,
        credentials: &session.credentials,
        options: &options,
    };
    let request = ImportRequest {
        choice,
        indexes: &indexes,
        sources: &sources,
        conda: conda.as_ref(),
        output: &options.output,
        allowed: &args.allow,
        skipped_modules: &args.skip_import,
        script,
    };
    let import = Import::plan(request, builder.services, builder.environments, task)?;
    if let Some(policy) = &policy {
        let channel = Location::Store(options.output.clone());
        enforce(
            policy,
            &candidates(&import, &options, &session, context)?,
            &channel,
            args.dry_run,
            context,
        )?;
    }
    if args.dry_run {
        return report::dry_run(&import, &options);
    }

    gpus::warn_of_licence(&options.gpus);
    let built = build(import.plans.clone().into(), builder, task)?;
    copy_hidden(&import, &options, &session, context)?;
    let hidden = HiddenBuilds {
        channel: &Location::Store(options.output.clone()),
        platform: target.subdir(),
        policy: policy.as_ref(),
        session: &context.session(&with_channels, None)?,
        context,
    };
    copy_what_the_channel_hides(&import, &hidden)?;
    report::summarize(&import, &built, args.test.as_deref())?;
    if inputs.pylock().is_none() {
        let path = import.write_lock_file(Path::new(""))?;
        output::message(format!("  lock:  {}", path.display()));
        let list = path.with_extension("explicit.txt");
        if let Some(tested) = &built.together {
            let text = explicit::list(&tested.environment, target.subdir(), &options.output)?;
            replace_file(&list, text)?;
            output::message(format!("  tested environment: {}", list.display()));
        } else if let Some((previous, _)) = &import.stack.changes
            && list.exists()
        {
            // It lists an earlier version, and would pass for this one's.
            let aside = list.with_extension(format!("{previous}.txt"));
            fs_err::rename(list, &aside)?;
            output::message(format!(
                "  the earlier tested environment is now {}",
                aside.display()
            ));
        }
    }
    output::message(format!("  time:  {:.1} s", start.elapsed().as_secs_f64()));

    let mut builds = built.packages.iter().map(|package| &package.record.build);
    if !options.gpus.is_empty() && !builds.any(|build| is_slim_build(build.as_str())) {
        gpus::warn_that_nothing_is_slim(&options.gpus);
    }
    let stack = &import.stack;
    let spec = report::spec_to_install(stack, &built);
    args.packing
        .say_how_to_install(&stack.name, target.subdir(), &channels, &spec)
}

/// The stack's packages, and those that are copied because of it.
fn candidates(
    import: &Import,
    options: &Options,
    session: &Session,
    context: &Context,
) -> Result<Vec<Candidate>> {
    let members = import.members().into_iter().map(|member| Candidate {
        entry: member.entry,
        projects: Vec::from_iter(member.project),
        signature: match member.is_built {
            true => Signature::Planned(options.signing_key.as_ref().map(|key| key.public.id)),
            false => Signature::NotNeeded,
        },
    });
    let mut candidates = Vec::from_iter(members);
    for package in fetch_hidden(import, options, session, context)? {
        candidates.push(Candidate::of_package(&package)?);
    }
    Ok(candidates)
}

fn fetch_hidden(
    import: &Import,
    options: &Options,
    session: &Session,
    context: &Context,
) -> Result<Vec<Package>> {
    let wanted = Vec::from_iter(import.hidden.iter().map(Locked::from));
    let mut packages = fetch_locked(&wanted, session, context)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    if let Some(key) = &options.signing_key {
        packages
            .iter_mut()
            .try_for_each(|package| package.sign(key))?;
    }
    Ok(packages)
}

fn copy_hidden(
    import: &Import,
    options: &Options,
    session: &Session,
    context: &Context,
) -> Result<()> {
    if import.hidden.is_empty() {
        return Ok(());
    }
    let packages = fetch_hidden(import, options, session, context)?;
    let (outcomes, _) = Channel::open(&options.output)?.publish(&packages, false, &options.user)?;
    for (record, outcome) in import.hidden.iter().zip(outcomes) {
        outcome?;
        output::message(format!(
            "Copied {}, which other environments need and this import would hide",
            record.identifier
        ));
    }
    Ok(())
}

/// The test's solve looks into every channel, and so passes where pixi's would not.
fn copy_what_the_channel_hides(import: &Import, hidden: &HiddenBuilds) -> Result<()> {
    let (entries, members) = (hidden.listed()?, import.members());
    let names = members.iter().map(|member| member.entry.name()).collect();
    hidden.copy(&repack_select::unmet_within(&entries, &names), &entries)
}

/// Keeps the outcome of the only job.
struct SingleJobObserver(Option<Outcome>);

impl Observer for SingleJobObserver {
    fn start(&mut self, _: &Job, _: usize, _: usize) -> Arc<dyn Reporter> {
        Arc::new(Progress::default())
    }

    fn conclude(&mut self, _: &Job, outcome: Outcome) {
        self.0 = Some(outcome);
    }
}

fn build(job: Job, builder: Builder, task: &Task) -> Result<Built> {
    let mut observer = SingleJobObserver(None);
    repack_build::build_all(vec![job], builder, &mut observer, task);
    match observer.0 {
        Some(Outcome::Built(built)) => Ok(built),
        Some(Outcome::Failed(failure)) => {
            if let repack_build::Error::Findings { findings, .. } = &*failure.error {
                findings::print_for_wheels(findings);
            }
            Err((*failure.error).into())
        }
        Some(Outcome::NeedsFailed(_)) | None => unreachable!("a observer job needs no other"),
    }
}
