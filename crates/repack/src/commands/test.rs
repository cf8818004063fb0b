//! `repack test`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use repack_build::Tester;

use crate::context::{self, Context, Network};
use crate::{findings, output};

#[derive(clap::Args)]
pub struct Args {
    /// A .conda or .tar.bz2 package; the channel that it lies in supplies dependencies first
    package: PathBuf,
    #[command(flatten)]
    network: Network,
}

/// The folder that is the package's channel, if it lies in one.
pub fn channel_of(package: &Path) -> Option<PathBuf> {
    std::path::absolute(package)
        .ok()?
        .ancestors()
        .nth(2)
        .map(Path::to_owned)
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = context.session(&args.network, channel_of(&args.package).as_deref())?;
    let environments = session.services.environments()?;
    let load_command = context::load_command()?;
    let budget = context::budget(None);
    let tester = Tester::new(&session.services, &environments, &load_command, &budget);
    let outcome = tester.test_file(
        &args.package,
        &session.services.scratch,
        &session.credentials,
        &session.task,
    );
    let tested = outcome.map_err(findings::explain)?;
    findings::print(&tested.findings);
    output::message(format!(
        "{}: {}",
        args.package.display(),
        findings::test_summary(&tested)
    ));
    Ok(())
}
