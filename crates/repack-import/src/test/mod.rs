//! The test of a whole stack, in one environment.

mod probe;
mod requirements;

use rattler_conda_types::Subdir;
use repack_audit::Finding;
use repack_build::{Builder, Stack, Task};

use crate::error::Result;
use crate::import::Import;

/// What the test showed. A failure is an error instead.
#[derive(Debug, Default)]
pub struct Tested {
    /// Why nothing could be imported or loaded here, if that is so.
    pub obstacle: Option<String>,
    pub modules: Tally,
    pub libraries: Tally,
    /// The modules and libraries that were skipped, and the plug-ins that do not load.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    pub passed: usize,
    pub all: usize,
}

/// `skipped` are the modules that the user does not want imported.
pub fn test(
    import: &Import,
    stack: &Stack,
    skipped: &[String],
    builder: Builder,
    task: &Task,
) -> Result<Tested> {
    let target = import.choice.target;
    let python = target.python_spec();
    // conda and mamba add pip. pixi does not, so the modules must import without it.
    stack.solve(
        &[python.clone(), "pip".into()],
        target.subdir(),
        builder,
        task,
    )?;
    let environment = stack.solve(&[python], target.subdir(), builder, task)?;
    let prefix = environment.install(builder, task)?;
    requirements::check(import, &prefix)?;

    let obstacle = if Subdir::current() != Some(target.subdir()) {
        format!("{} programs cannot run on this machine", target.subdir())
    } else if environment.needs_newer_glibc {
        "the stack needs a newer glibc than this machine has".into()
    } else {
        let prober = probe::Prober {
            prefix: &prefix,
            folder: environment.folder(),
            skipped,
            builder,
            task,
        };
        return prober.probe_all(import);
    };
    Ok(Tested {
        obstacle: Some(obstacle),
        ..Tested::default()
    })
}
