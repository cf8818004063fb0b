//! From the command line to its command.

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::{Cli, Command};
use crate::commands::{
    build, cache, export, history, import, index, inspect, list, load, mirror, new, promote, prune,
    publish, remove, render, scan, search, serve, shell, sign, test, token, trash, update, verify,
    yank,
};
use crate::context::Context;

pub fn run(cli: Cli) -> Result<()> {
    if let Command::LoadLibrary { library } = &cli.command {
        load::run(library);
    }
    crate::logging::start(cli.global.verbose);
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = {
        let _entered = runtime.enter();
        let context = Context::new(
            &cli.global,
            cli.command.destination_url(),
            cli.command.sandbox(),
            cli.command.key_file(),
            runtime.handle().clone(),
        )?;
        let outcome = dispatch(cli.command, &context);
        context.interruption.stop_if_begun();
        outcome
    };
    // A solve that is no longer wanted may still be running.
    runtime.shutdown_background();
    outcome
}

fn dispatch(command: Command, context: &Context) -> Result<()> {
    match command {
        Command::Build(args) => build::run(args, context),
        Command::Import(args) => import::run(args, context),
        Command::Render(args) => render::run(args, context),
        Command::List => list::run(context),
        Command::Test(args) => test::run(args, context),
        Command::Inspect(args) => inspect::run(args, context),
        Command::Verify(args) => verify::run(args, context),
        Command::Scan(args) => scan::run(args, context),
        Command::Sign(args) => sign::run(args, context),
        Command::Index(args) => index::run(args),
        Command::Publish(args) => publish::run(args, context),
        Command::Yank(args) => yank::set_yanked(args, true, context),
        Command::Unyank(args) => yank::set_yanked(args, false, context),
        Command::Promote(args) => promote::run(args, context),
        Command::Remove(args) => remove::run(args, context),
        Command::Prune(args) => prune::run(args, context),
        Command::Restore(args) => trash::restore(args, context),
        Command::Trash(args) => trash::run(args, context),
        Command::Mirror(args) => mirror::run(args, context),
        Command::Search(args) => search::run(args, context),
        Command::History(args) => history::run(args, context),
        Command::Serve(args) => serve::run(args, context),
        Command::Token(args) => token::run(args),
        Command::New(args) => new::run(args, context),
        Command::Export(args) => export::run(args),
        Command::Update(args) => update::run(args, context),
        Command::Shell(_) => shell::run(context),
        Command::Cache(args) => cache::run(args, context),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "repack", &mut script);
            Ok(crate::output::bytes(&script)?)
        }
        Command::ManPages { dir } => {
            fs_err::create_dir_all(&dir)?;
            Ok(clap_mangen::generate_to(Cli::command(), dir)?)
        }
        Command::LoadLibrary { library } => load::run(&library),
    }
}
