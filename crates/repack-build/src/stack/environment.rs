//! Installing a whole stack, for its test.

use std::path::{Path, PathBuf};

use rattler_conda_types::{RepoDataRecord, Subdir};
use repack_env::{Fallback, Install, Solve, parse_specs};
use url::Url;

use super::Stack;
use crate::error::Result;
use crate::pipeline::Builder;
use crate::scratch::Scratch;
use crate::task::Task;

/// What a stack solves to.
pub struct StackEnvironment {
    records: Vec<RepoDataRecord>,
    /// Whether it solves only for a newer glibc than this machine has.
    pub needs_newer_glibc: bool,
    platform: Subdir,
    scratch: Scratch,
}

impl Stack {
    /// Every package of the stack, with `specs` beside them.
    pub fn solve(
        &self,
        specs: &[String],
        platform: Subdir,
        builder: Builder,
        task: &Task,
    ) -> Result<StackEnvironment> {
        let scratch = builder.services.scratch.folder("stack")?;
        let mut specs = specs.to_vec();
        let mut own = Vec::new();
        for package in &self.packages {
            specs.push(package.record.package_record.name.as_source().to_owned());
            own.push(linked_into(scratch.path(), &package.record)?);
        }
        let specs = parse_specs(&specs)?;
        let request = Solve {
            specs: &specs,
            platform,
            unpublished: &own,
            for_any_machine: false,
        };
        let solver = &builder.environments.solver;
        let solution = task.wait(solver.solve_with_fallback(request, Fallback::AnyGlibc))?;
        Ok(StackEnvironment {
            records: solution.records,
            needs_newer_glibc: solution.is_fallback,
            platform,
            scratch,
        })
    }
}

/// The installer keeps no copy of a package that lies in its scratch folder.
fn linked_into(folder: &Path, record: &RepoDataRecord) -> Result<RepoDataRecord> {
    let no_path = |()| std::io::Error::other(format!("{} is no path", record.url));
    let link = folder.join(record.identifier.to_string());
    fs_err::os::unix::fs::symlink(record.url.to_file_path().map_err(no_path)?, &link)?;
    Ok(RepoDataRecord {
        url: Url::from_file_path(link).map_err(no_path)?,
        ..record.clone()
    })
}

impl StackEnvironment {
    /// It is removed with the environment.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Gives the prefix.
    pub fn install(&self, builder: Builder, task: &Task) -> Result<PathBuf> {
        let _phase = task.begin("install", &format!("{} packages", self.records.len()));
        let prefix = self.folder().join("prefix");
        task.wait(builder.environments.installer.install(Install {
            prefix: &prefix,
            records: &self.records,
            platform: self.platform,
            scratch: self.folder(),
        }))?;
        Ok(prefix)
    }
}
