//! A plan with its environments solved, and with them each output's name and dependencies.

use std::path::Path;
use std::sync::Arc;

use rattler_conda_types::package::IndexJson;
use rattler_conda_types::{PackageRecord, RepoDataRecord};
use repack_package::LockedPackage;
use repack_recipe::{Finalized, Output, Plan, Step};

use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct SolvedPlan {
    /// In the order of their first heirs.
    pub stages: Vec<Arc<SolvedStep>>,
    /// In build order.
    pub outputs: Vec<SolvedOutput>,
}

#[derive(Debug)]
pub(crate) struct SolvedStep {
    pub step: Step,
    pub build: Vec<RepoDataRecord>,
    pub host: Vec<RepoDataRecord>,
}

#[derive(Debug)]
pub(crate) struct SolvedOutput {
    pub plan: Arc<Plan>,
    pub output: Output,
    pub own: Arc<SolvedStep>,
    pub stage: Option<Arc<SolvedStep>>,
    pub finalized: Finalized,
    /// Without the date, and without what the audit derives from the binaries.
    pub index: IndexJson,
    /// Points at the file that the build will write.
    pub record: RepoDataRecord,
    /// The outputs of the same variant, this one among them.
    pub siblings: Vec<RepoDataRecord>,
}

impl SolvedPlan {
    pub fn first_step(&self) -> Option<&Arc<SolvedStep>> {
        let first = self.outputs.first()?;
        Some(first.stage.as_ref().unwrap_or(&first.own))
    }
}

impl SolvedStep {
    /// What the host prefix holds.
    pub fn in_prefix(&self) -> &[RepoDataRecord] {
        if self.step.merges_build_and_host {
            &self.build
        } else {
            &self.host
        }
    }

    /// Both environments as a package records them, with `label` before their names.
    pub fn locked_environments(&self, label: &str) -> [(String, Vec<LockedPackage>); 2] {
        [
            (
                format!("{label}build"),
                self.build.iter().map(locked_package).collect(),
            ),
            (
                format!("{label}host"),
                self.host.iter().map(locked_package).collect(),
            ),
        ]
    }
}

fn locked_package(record: &RepoDataRecord) -> LockedPackage {
    let package = &record.package_record;
    LockedPackage {
        name: package.name.as_normalized().to_owned(),
        version: package.version.to_string(),
        build: package.build.to_string(),
        url: (record.url.scheme() != "file").then(|| repack_http::public_url(record.url.as_str())),
        sha256: package.sha256.map(hex::encode),
    }
}

impl SolvedOutput {
    pub fn name(&self) -> &str {
        &self.output.step.name
    }

    /// `SUBDIR/FILE`.
    pub fn key(&self) -> String {
        key_of(&self.record)
    }
}

/// `SUBDIR/FILE`: where the package lies in a channel.
pub(crate) fn key_of(record: &RepoDataRecord) -> String {
    format!("{}/{}", record.package_record.subdir, record.identifier)
}

/// The record of a package file that is in no channel.
pub(crate) fn local_record(index: IndexJson, file: &Path) -> Result<RepoDataRecord> {
    let package_record = PackageRecord::from_index_json(index, None, None, None)
        .map_err(|error| Error::recipe(file, error))?;
    let misnamed = || {
        Error::recipe(
            file,
            "a package's file must be called NAME-VERSION-BUILD.conda",
        )
    };
    let identifier = file
        .file_name()
        .and_then(|name| name.to_str()?.parse().ok())
        .ok_or_else(misnamed)?;
    let url = url::Url::from_file_path(std::path::absolute(file)?).map_err(|()| misnamed())?;
    Ok(RepoDataRecord {
        package_record,
        identifier,
        url,
        channel: None,
    })
}
