//! Building and testing the slim builds that the destination lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use rattler_conda_types::RepoDataRecord;
use repack_build::{Builder, Job, Options, Unpublished};
use repack_channel::Entry;
use repack_mirror::{LocalOriginal, SlimMirror, WantedEnvironment};
use repack_package::Info;
use repack_recipe::Environment;
use url::Url;

use super::Args;
use super::slim::{Originals, SlimRun};
use crate::commands::download::fetch_file;
use crate::commands::gpus;
use crate::{context, findings, machine};

pub struct SlimJob<'a> {
    pub run: &'a SlimRun<'a>,
    pub originals: &'a Originals,
    pub environments: &'a [WantedEnvironment],
    pub mirror: &'a SlimMirror<'a>,
    /// The slim builds that the destination has, by the positions of their originals.
    pub earlier: &'a BTreeMap<usize, RepoDataRecord>,
}

impl SlimJob<'_> {
    /// `None` if there is none to build.
    pub fn build(&self) -> Result<Option<Unpublished>> {
        let SlimRun {
            args,
            gpus,
            budget,
            session,
            context,
            ..
        } = *self.run;
        let job = self.job()?;
        if job.plans.is_empty() {
            return Ok(None);
        }
        gpus::warn_of_licence(gpus);
        let Args {
            destination,
            slimming,
            ..
        } = args;
        let options = Options {
            // The job only looks there.
            output: destination.to.to_string().into(),
            user: context.user(),
            compression: slimming.compression,
            gpus: gpus.clone(),
            // A slim build has its original's dates.
            now: 0,
            signing_key: None,
            source_date_epoch: None,
            test: !slimming.no_test,
            force: destination.force,
            skip_existing: false,
            keep_going: false,
            locked: Vec::new(),
        };
        let builder = Builder {
            services: &session.services,
            environments: &session.services.environments()?,
            budget,
            load_command: &context::load_command()?,
            credentials: &session.credentials,
            options: &options,
        };
        let built = job
            .build_and_test(builder, &session.task)
            .map_err(|failure| {
                if let repack_build::Error::Findings { findings, .. } = &*failure.error {
                    findings::print_for_mirror(findings);
                }
                *failure.error
            })?;
        Ok(Some(built))
    }

    /// Each is tested in one of its environments: one for this machine, if there is any.
    fn job(&self) -> Result<Job> {
        let mirrored = &self.originals.mirrored;
        let here = machine::platform()?;
        let mut local: BTreeMap<&str, Arc<Environment>> = BTreeMap::new();
        let mut plans = Vec::new();
        for position in self
            .mirror
            .slim()
            .filter(|position| !self.earlier.contains_key(position))
        {
            let having = self
                .environments
                .iter()
                .filter(|environment| environment.packages.contains(&position));
            let wanted = having
                .min_by_key(|environment| {
                    environment
                        .platform(mirrored)
                        .is_some_and(|platform| platform != here)
                })
                .context("a package is in no environment")?;
            if !local.contains_key(wanted.name.as_str()) {
                let environment = Environment {
                    platform: wanted.platform(mirrored).unwrap_or(here),
                    originals: wanted
                        .packages
                        .iter()
                        .map(|&position| self.local_original(position))
                        .collect::<Result<_>>()?,
                    slim_builds: self.local_slim_builds(wanted)?,
                };
                local.insert(&wanted.name, Arc::new(environment));
            }
            let environment = local[wanted.name.as_str()].clone();
            let record = &environment.originals[wanted.packages.range(..position).count()];
            let file = record
                .url
                .to_file_path()
                .ok()
                .context("a file's URL is no path")?;
            let location = &self.run.wanted.packages[position].location;
            let original = LocalOriginal {
                index: Info::read(&file)?.index()?,
                file,
                // A path on this machine means nothing to the package's users.
                url: (location.contains("://") && !location.starts_with("file:")).then(|| {
                    self.run
                        .session
                        .credentials
                        .mask(&repack_http::public_url(location))
                }),
                environment,
            };
            plans.push(self.mirror.plan(position, original)?);
        }
        Ok(plans.into())
    }

    /// One that the destination has comes from there, since its own channel may have dropped it.
    fn local_original(&self, position: usize) -> Result<RepoDataRecord> {
        let entry: &Entry = &self.originals.mirrored[position].entry;
        let record = self.run.args.destination.to.record_of(entry)?;
        let file: PathBuf = match &self.originals.fetched[position] {
            Some(package) => package.path.clone(),
            None => self.fetch(&record)?,
        };
        at_path(record, &file)
    }

    fn local_slim_builds(&self, environment: &WantedEnvironment) -> Result<Vec<RepoDataRecord>> {
        let records = environment
            .packages
            .iter()
            .filter_map(|position| self.earlier.get(position));
        records
            .map(|record| at_path(record.clone(), &self.fetch(record)?))
            .collect()
    }

    fn fetch(&self, record: &RepoDataRecord) -> Result<PathBuf> {
        fetch_file(&record.into(), self.run.session, self.run.context)
    }
}

fn at_path(record: RepoDataRecord, file: &Path) -> Result<RepoDataRecord> {
    let url = Url::from_file_path(std::path::absolute(file)?).ok();
    Ok(RepoDataRecord {
        url: url.context("a file's path is no URL")?,
        ..record
    })
}
