//! Solving a plan's environments, and with them each output's build string and dependencies.

use std::path::Path;

use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir};
use repack_env::{Solve, parse_specs};
use repack_package::{LockedPackage, Provenance};
use repack_recipe::{Finalized, Output, Plan, Siblings, Step};

use crate::legacy::error::{Error, Result};
use crate::legacy::workshop::{Environments, this_platform};

/// The environments of one step.
#[derive(Debug, Clone, Default)]
pub(crate) struct Solved {
    pub build: Vec<RepoDataRecord>,
    pub host: Vec<RepoDataRecord>,
}

/// An output whose name is final.
#[derive(Debug, Clone)]
pub(crate) struct Resolved {
    pub solved: Solved,
    pub finalized: Finalized,
    /// Points at the file that the build will write.
    pub record: RepoDataRecord,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Resolution {
    pub stages: Vec<Solved>,
    pub outputs: Vec<Resolved>,
}

pub(crate) struct Resolver<'a> {
    pub environments: &'a Environments,
    pub plan: &'a Plan,
    /// The folder for the packages' subdirs.
    pub staging: &'a Path,
    /// Packages, by name, whose recorded environments are to be repeated.
    pub locked: &'a [(String, Provenance)],
}

pub(crate) const STAGE: &str = "stage-";

fn bare(records: &[RepoDataRecord]) -> Vec<&PackageRecord> {
    records
        .iter()
        .map(|record| &record.package_record)
        .collect()
}

impl Solved {
    /// What the host prefix holds.
    pub fn in_prefix(&self, step: &Step) -> &[RepoDataRecord] {
        if step.merges_build_and_host {
            &self.build
        } else {
            &self.host
        }
    }

    /// Both environments as a package records them, with `label` before their names.
    pub fn locked(&self, label: &str) -> [(String, Vec<LockedPackage>); 2] {
        let lock = |record: &RepoDataRecord| LockedPackage {
            name: record.package_record.name.as_normalized().to_owned(),
            version: record.package_record.version.to_string(),
            build: record.package_record.build.to_string(),
            url: (record.url.scheme() != "file")
                .then(|| repack_http::public_url(record.url.as_str())),
            sha256: record.package_record.sha256.map(hex::encode),
        };
        [("build", &self.build), ("host", &self.host)]
            .map(|(name, records)| (format!("{label}{name}"), records.iter().map(lock).collect()))
    }
}

impl Resolution {
    /// The records of the siblings of `output` that are known, its own among them.
    pub fn fresh(&self, output: &Output) -> Vec<RepoDataRecord> {
        output
            .siblings
            .values()
            .filter_map(|index| self.outputs.get(*index))
            .map(|resolved| resolved.record.clone())
            .collect()
    }

    fn siblings(&self, plan: &Plan, output: &Output) -> Siblings {
        let describe = |index: usize| {
            (
                plan.outputs[index].step.version.clone(),
                self.outputs
                    .get(index)
                    .map(|resolved| resolved.finalized.build.clone()),
            )
        };
        output
            .siblings
            .iter()
            .map(|(name, index)| (name.clone(), describe(*index)))
            .collect()
    }
}

impl Resolved {
    /// `SUBDIR/FILE`.
    pub fn key(&self) -> String {
        format!(
            "{}/{}",
            self.record.package_record.subdir, self.record.identifier
        )
    }
}

/// The record of a package file that is in no channel.
pub(crate) fn local_record(package_record: PackageRecord, file: &Path) -> Result<RepoDataRecord> {
    let wrong = || {
        Error::recipe(
            file,
            "a package's file must be called NAME-VERSION-BUILD.conda",
        )
    };
    let identifier = file
        .file_name()
        .and_then(|name| name.to_str()?.parse().ok())
        .ok_or_else(wrong)?;
    let url = url::Url::from_file_path(std::path::absolute(file)?).map_err(|()| wrong())?;
    Ok(RepoDataRecord {
        package_record,
        identifier,
        url,
        channel: None,
    })
}

impl Resolver<'_> {
    fn wrong(&self, cause: String) -> Error {
        Error::recipe(&self.plan.recipe, cause)
    }

    pub async fn run(&self) -> Result<Resolution> {
        let (plan, mut resolution) = (self.plan, Resolution::default());
        for (index, stage) in plan.stages.iter().enumerate() {
            let users: Vec<_> = plan
                .outputs
                .iter()
                .filter(|output| output.stage == Some(index))
                .collect();
            let siblings = users
                .first()
                .map(|output| resolution.siblings(plan, output))
                .unwrap_or_default();
            let lock = users.iter().find_map(|output| self.lock_of(output));
            resolution.stages.push(
                self.solve(stage, &siblings, &[], lock.map(|record| (record, STAGE)))
                    .await?,
            );
        }
        for output in &plan.outputs {
            let (step, siblings) = (&output.step, resolution.siblings(plan, output));
            let solved = self
                .solve(
                    step,
                    &siblings,
                    &resolution.fresh(output),
                    self.lock_of(output).map(|record| (record, "")),
                )
                .await?;
            let exported_by = |step: &Step, solved: &Solved| {
                step.exported(
                    output.is_noarch(),
                    &siblings,
                    &bare(&solved.build),
                    &bare(&solved.host),
                )
                .map_err(|cause| self.wrong(cause))
            };
            let mut exported = exported_by(step, &solved)?;
            if let Some(stage) = output.stage.filter(|_| output.inherits_stage_exports) {
                for (own, inherited) in exported
                    .iter_mut()
                    .zip(exported_by(&plan.stages[stage], &resolution.stages[stage])?)
                {
                    own.extend(inherited.into_iter().filter(|spec| {
                        !step.ignores_export(spec.split(' ').next().unwrap_or(spec))
                    }));
                }
            }
            let finalized = output
                .finalize(&siblings, &bare(solved.in_prefix(step)), exported)
                .map_err(|cause| self.wrong(cause))?;
            let record = self.record(output, &finalized)?;
            resolution.outputs.push(Resolved {
                solved,
                finalized,
                record,
            });
            // Later siblings need its run exports now. If these pin one of them, the last pass adds them.
            let newest = resolution.outputs.len() - 1;
            if let Ok(pinned) = self.pinned(&resolution, newest) {
                resolution.outputs[newest].record = self.record(output, &pinned)?;
            }
        }
        for (index, output) in plan.outputs.iter().enumerate() {
            let pinned = self.pinned(&resolution, index)?;
            resolution.outputs[index].record = self.record(output, &pinned)?;
            resolution.outputs[index].finalized = pinned;
        }
        Ok(resolution)
    }

    fn pinned(&self, resolution: &Resolution, index: usize) -> Result<Finalized> {
        let (output, resolved) = (&self.plan.outputs[index], &resolution.outputs[index]);
        let (mut finalized, host) = (
            resolved.finalized.clone(),
            bare(resolved.solved.in_prefix(&output.step)),
        );
        output
            .finalize_pins(
                &mut finalized,
                &resolution.siblings(self.plan, output),
                &host,
            )
            .map_err(|cause| self.wrong(cause))?;
        Ok(finalized)
    }

    fn lock_of(&self, output: &Output) -> Option<&Provenance> {
        let candidates = || {
            self.locked
                .iter()
                .filter(|(name, _)| *name == output.step.name)
        };
        candidates()
            .find(|(_, record)| record.lock.alternative == self.plan.alternative)
            .or(candidates().next())
            .map(|(_, record)| record)
    }

    async fn solve(
        &self,
        step: &Step,
        siblings: &Siblings,
        fresh: &[RepoDataRecord],
        lock: Option<(&Provenance, &str)>,
    ) -> Result<Solved> {
        let recorded = |name: &str| {
            lock.and_then(|(record, label)| record.lock.environments.get(&format!("{label}{name}")))
                .map_or(&[][..], Vec::as_slice)
        };
        let specs = step
            .build_specs(siblings)
            .map_err(|cause| self.wrong(cause))?;
        let native: Vec<_> = fresh
            .iter()
            .filter(|record| {
                [this_platform().as_str(), "noarch"]
                    .contains(&record.package_record.subdir.as_str())
            })
            .cloned()
            .collect();
        let build = self
            .environment(
                step,
                siblings,
                &specs,
                this_platform(),
                &native,
                recorded("build"),
            )
            .await?;
        if step.merges_build_and_host {
            return Ok(Solved {
                build,
                host: Vec::new(),
            });
        }
        let specs = step
            .host_specs(siblings, &bare(&build))
            .map_err(|cause| self.wrong(cause))?;
        let host = self
            .environment(
                step,
                siblings,
                &specs,
                self.plan.target,
                fresh,
                recorded("host"),
            )
            .await?;
        Ok(Solved { build, host })
    }

    async fn environment(
        &self,
        step: &Step,
        siblings: &Siblings,
        own: &[String],
        platform: Subdir,
        unpublished: &[RepoDataRecord],
        recorded: &[LockedPackage],
    ) -> Result<Vec<RepoDataRecord>> {
        let pins = recorded
            .iter()
            .filter(|package| !siblings.contains_key(&package.name))
            .map(|package| format!("{} =={} {}", package.name, package.version, package.build));
        let specs: Vec<_> = own.iter().cloned().chain(pins).collect();
        let pinned = Solve {
            specs: &parse_specs(&specs)?,
            platform,
            unpublished,
            for_any_machine: false,
        };
        let mut records = match self.environments.solver.solve(pinned).await {
            // Repackaging runs nothing from the host prefix, so it can target a newer glibc than this machine's.
            Err(repack_env::Error::Unsolvable { explanation, .. })
                if explanation.contains("__glibc") =>
            {
                self.environments
                    .solver
                    .solve(Solve {
                        for_any_machine: true,
                        ..pinned
                    })
                    .await
            }
            other => other,
        }
        .map_err(|error| self.wrong(format!("the requirements of {}: {error}", step.name)))?;
        let exporters = records.iter_mut().filter(|record| {
            step.takes_exports_from(record.package_record.name.as_normalized(), own, siblings)
        });
        futures::future::try_join_all(Vec::from_iter(
            exporters.map(|record| self.environments.info.load_run_exports(record)),
        ))
        .await?;
        Ok(records)
    }

    fn record(&self, output: &Output, finalized: &Finalized) -> Result<RepoDataRecord> {
        let fields = serde_json::json!({
            "name": output.step.name,
            "version": output.step.version,
            "build": finalized.build,
            "build_number": output.step.build_number,
            "subdir": output.subdir,
            "noarch": (output.subdir == Subdir::NoArch).then_some("generic"),
            "depends": finalized.depends,
            "constrains": finalized.constrains,
            "run_exports": finalized.run_exports,
        });
        let file = self.staging.join(output.subdir.as_str()).join(format!(
            "{}-{}-{}.conda",
            output.step.name, output.step.version, finalized.build
        ));
        local_record(
            serde_json::from_value(fields).map_err(|error| self.wrong(error.to_string()))?,
            &file,
        )
    }
}
