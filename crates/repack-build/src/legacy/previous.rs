//! Comparing a package with the build before it in the output channel.

use std::collections::BTreeMap;

use rattler_conda_types::Version;
use rattler_conda_types::package::{CondaArchiveIdentifier, RunExportsJson};
use repack_audit::{Finding, Lint, Subject};
use repack_package::Info;
use repack_recipe::Output;

use crate::legacy::audit::{cuda_major, spec_name};
use crate::legacy::resolve::Resolved;
use crate::legacy::run::Site;

fn exported_names(exports: &RunExportsJson) -> Vec<&str> {
    let kinds = [
        &exports.weak,
        &exports.strong,
        &exports.noarch,
        &exports.weak_constrains,
        &exports.strong_constrains,
    ];
    kinds
        .into_iter()
        .flatten()
        .map(|spec| spec_name(spec))
        .collect()
}

impl Site<'_> {
    /// The newest package of the same name and CUDA major that is no newer than this one.
    fn previous(&self, output: &Output, resolved: &Resolved) -> Option<(String, Info)> {
        let folder = self
            .workshop
            .access
            .local_channel
            .as_ref()?
            .join(output.subdir.as_str());
        let ours = &resolved.record;
        let candidate = |entry: std::fs::DirEntry| {
            let file = entry.file_name().into_string().ok().filter(|file| {
                file.starts_with(&output.step.name) && *file != ours.identifier.to_string()
            })?;
            let named = CondaArchiveIdentifier::try_from_filename(&file)?.identifier;
            let version: Version = named.version.parse().ok()?;
            let number: Option<u64> = named.build_string.rsplit('_').next()?.parse().ok();
            (named.name == output.step.name && version <= *ours.package_record.version)
                .then_some((version, number, file))
        };
        let mut candidates: Vec<_> = std::fs::read_dir(&folder)
            .ok()?
            .flatten()
            .filter_map(candidate)
            .collect();
        candidates.sort();
        candidates.into_iter().rev().find_map(|(.., file)| {
            let info = Info::read(&folder.join(&file)).ok()?;
            let variant: BTreeMap<String, String> = info
                .json("hash_input.json")
                .ok()
                .flatten()
                .unwrap_or_default();
            (cuda_major(&variant) == cuda_major(&output.hashed_variant)).then_some((file, info))
        })
    }

    pub fn compare_with_previous(
        &self,
        subject: &Subject,
        output: &Output,
        resolved: &Resolved,
    ) -> Vec<Finding> {
        let Some((file, info)) = self.previous(output, resolved) else {
            return Vec::new();
        };
        let targets = info
            .provenance()
            .ok()
            .flatten()
            .unwrap_or_default()
            .gpu_targets;
        let mut findings = repack_audit::dropped_gpu_targets(subject, &file, &targets);
        let before: RunExportsJson = info
            .json("run_exports.json")
            .ok()
            .flatten()
            .unwrap_or_default();
        let now = exported_names(&resolved.finalized.run_exports);
        let dropped = exported_names(&before)
            .into_iter()
            .filter(|name| !now.contains(name));
        findings.extend(dropped.map(|name| {
            Lint::RunExportsDropped.at(
                subject.name,
                format!("has no run_exports for {name}, as {file} had"),
            )
        }));
        findings
    }
}
