//! Giving a stack's slim packages their own names, once all members have been looked at.

use std::path::Path;

use repack_package::Info;

use super::{Member, StackPackage, Waiting};
use crate::error::{Error, Result};
use crate::parallel;
use crate::phases::label::{Candidate, Labels, relabel};
use crate::phases::lock::local_record;
use crate::phases::pack::PendingDigests;
use crate::pipeline::Builder;

/// `packages` are those of `members`. The new ones wait in `folder`.
pub(super) fn label(
    members: &[Member],
    packages: Vec<StackPackage>,
    folder: &Path,
    builder: Builder,
) -> Result<Vec<StackPackage>> {
    let mut candidates = Vec::new();
    for (member, package) in members.iter().zip(&packages) {
        let provenance = Info::read(package.current_file()).and_then(|info| info.provenance());
        let provenance = provenance.map_err(Error::package(package.current_file()))?;
        candidates.push(Candidate {
            name: member.plan.name.clone(),
            build: member.plan.outputs[0].unsolved_build_string(),
            depends: package.record.package_record.depends.clone(),
            has_gpu_code: provenance.is_some_and(|own| !own.slimmed_for.is_empty()),
            is_top: member.is_named,
            ..Candidate::default()
        });
    }
    let labels = Labels::new(candidates, &builder.options.gpus);
    let packages: Vec<_> = packages.into_iter().enumerate().collect();
    parallel::map(packages, builder.budget.threads(), |(position, package)| {
        let record = &package.record.package_record;
        if record.build.as_str() == labels.build(position) {
            return Ok(package);
        }
        let subdir = folder.join(&record.subdir);
        let slim = relabel(
            package.current_file(),
            &labels,
            position,
            Default::default(),
            &subdir,
        )?;
        if let Some(whole) = &package.waiting {
            fs_err::remove_file(&whole.file)?;
        }
        Ok(StackPackage {
            record: local_record(slim.index, &slim.file)?,
            file: package
                .file
                .with_file_name(slim.file.file_name().unwrap_or_default()),
            waiting: Some(Waiting {
                digests: Some(PendingDigests::start(slim.file.clone()).wait()?),
                file: slim.file,
            }),
            ..package
        })
    })
}
