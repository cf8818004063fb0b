//! `mirror --gpu`: the originals, and slim builds beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::{Context as _, Result, bail};
use rattler_conda_types::package::BuildString;
use rattler_conda_types::{PackageRecord, RepoDataRecord};
use repack_build::{Budget, Unpublished};
use repack_channel::names::file_name;
use repack_channel::{Entry, Package};
use repack_error::Hinted;
use repack_gpu::Gpus;
use repack_mirror::{Mirrored, SlimMirror, WantedEnvironment};
use repack_policy::{Candidate, Policy, Signature};
use repack_sandbox::Code;
use repack_select::{Locked, Sidecar};

use super::present::DestinationIndex;
use super::slim_job::SlimJob;
use super::wanted::Wanted;
use super::{Args, report};
use crate::commands::download::fetch_locked;
use crate::commands::policy::enforce;
use crate::context::{Context, Session};

/// What is mirrored as it is. All are in the order of the wanted packages.
pub struct Originals {
    pub mirrored: Vec<Mirrored>,
    /// `None` for one that the destination lists just so.
    pub fetched: Vec<Option<Package>>,
}

pub struct SlimRun<'a> {
    pub args: &'a Args,
    pub wanted: &'a Wanted,
    pub policy: Option<&'a Policy>,
    pub gpus: &'a Gpus,
    pub budget: &'a Budget,
    pub session: &'a Session,
    pub context: &'a Context,
}

fn environments(wanted: &Wanted) -> Vec<WantedEnvironment> {
    let mut by_name: BTreeMap<&String, BTreeSet<usize>> = BTreeMap::new();
    for (position, locked) in wanted.packages.iter().enumerate() {
        for name in &locked.environments {
            by_name.entry(name).or_default().insert(position);
        }
    }
    let environment = |(name, packages): (&String, _)| WantedEnvironment {
        name: name.clone(),
        specs: if wanted.solved.contains(name) {
            wanted.specs.clone()
        } else {
            Vec::new()
        },
        packages,
    };
    by_name.into_iter().map(environment).collect()
}

impl SlimRun<'_> {
    pub fn mirror(&self) -> Result<()> {
        let Self {
            args,
            wanted,
            gpus,
            context,
            ..
        } = *self;
        let destination = &args.destination;
        let start = Instant::now();
        if !args.dry_run && !args.slimming.no_test {
            args.sandbox
                .announce(context.runner()?.sandbox(), Code::Script)?;
        }
        let mut present = DestinationIndex::read(&destination.to, context)?;
        let files = wanted.packages.iter().map(Locked::file_name);
        present.check_files(&destination.to, &files.collect())?;
        let mut originals = self.originals(&present)?;
        destination.sign(originals.fetched.iter_mut().flatten(), context)?;
        let environments = environments(wanted);
        let mirror = SlimMirror::new(&originals.mirrored, &environments, gpus)?;
        let slim_files = mirror
            .slim()
            .map(|position| file_name(&mirror.slim_key(position)).to_owned());
        present.check_files(&destination.to, &slim_files.collect())?;
        let earlier = self.earlier_slim_builds(&mirror, &originals, &present)?;
        if let Some(policy) = self.policy {
            enforce(
                policy,
                &self.candidates(&originals, &mirror)?,
                &destination.to,
                args.dry_run,
                context,
            )?;
        }
        if args.dry_run {
            return report::slim_dry_run(&mirror, &originals, &earlier, &present, gpus);
        }

        let job = SlimJob {
            run: self,
            originals: &originals,
            environments: &environments,
            mirror: &mirror,
            earlier: &earlier,
        };
        let mut built = job.build()?;
        let (slim_builds, mut packages) =
            self.listed_slim_builds(&mirror, &earlier, built.as_mut())?;
        mirror.check(&slim_builds)?;
        destination.sign(&mut packages, context)?;
        // Without its original, a client would take a slim build unasked.
        destination.publish_all(originals.fetched.iter().flatten(), context)?;
        destination.publish_all(&packages, context)?;

        let summary = report::Summary {
            environ: &self.context.environ,
            destination: &destination.to,
            wanted,
            mirrored: &originals.mirrored,
            environments: &environments,
            slim_builds: &slim_builds,
            gpus,
        };
        summary.print(&mirror, built.as_ref(), start.elapsed())?;
        Ok(built.map_or(Ok(()), Unpublished::discard)?)
    }

    /// The originals, all of which have been fetched, and their slim builds.
    fn candidates(&self, originals: &Originals, mirror: &SlimMirror) -> Result<Vec<Candidate>> {
        let mut candidates = originals
            .fetched
            .iter()
            .flatten()
            .map(Candidate::of_package)
            .collect::<Result<Vec<_>, _>>()?;
        for position in mirror.slim() {
            let Candidate {
                entry, projects, ..
            } = &candidates[position];
            let mut entry = Entry {
                key: mirror.slim_key(position),
                ..entry.clone()
            };
            let build = entry.key.trim_end_matches(".conda").rsplit('-').next();
            entry.record.build = BuildString::new_unchecked(build.unwrap_or_default());
            candidates.push(Candidate {
                entry,
                projects: projects.clone(),
                signature: Signature::Planned(
                    self.context.signing_key.as_ref().map(|key| key.public.id),
                ),
            });
        }
        Ok(candidates)
    }

    /// Only its files show whether a package has GPU code, so those that the destination lacks are fetched.
    fn originals(&self, present: &DestinationIndex) -> Result<Originals> {
        let held = |locked: &Locked| {
            let entry = present.entry_of(locked).filter(|entry| entry.is_live())?;
            let gpu_code = present.gpu_code(&entry.key)?;
            let needs_file = self.policy.is_some()
                || self.context.signing_key.is_some()
                || matches!(&locked.sidecar, Sidecar::Sha256(_) if locked.sidecar != Sidecar::from(&entry.record));
            (locked.fields.agree_with(&entry.record) && !needs_file)
                .then(|| (entry.clone(), gpu_code.clone()))
        };
        let held = Vec::from_iter(self.wanted.packages.iter().map(held));
        let lacking = self
            .wanted
            .packages
            .iter()
            .zip(&held)
            .filter(|(_, held)| held.is_none());
        let lacking = Vec::from_iter(lacking.map(|(locked, _)| locked.clone()));
        let mut packages = fetch_locked(&lacking, self.session, self.context).into_iter();
        let whole = &self.args.slimming.whole;
        let mut originals = Originals {
            mirrored: Vec::new(),
            fetched: Vec::new(),
        };
        for (locked, held) in self.wanted.packages.iter().zip(held) {
            let (package, (entry, gpu_code)) = match held {
                Some(held) => (None, held),
                None => {
                    let package = packages
                        .next()
                        .expect("one for each")
                        .with_context(|| locked.file_name())?;
                    let facts = (
                        package.entry()?,
                        package.contents().unwrap_or_default().binaries.gpu_code,
                    );
                    (Some(package), facts)
                }
            };
            self.refuse_other_bytes(&entry, present)?;
            originals.fetched.push(package);
            originals.mirrored.push(Mirrored {
                stays_whole: whole
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(entry.name())),
                entry,
                gpu_code,
            });
        }
        for name in whole {
            if !originals
                .mirrored
                .iter()
                .any(|package| name.eq_ignore_ascii_case(package.entry.name()))
            {
                bail!(Hinted::new(
                    format!("--whole names {name}, which is not among the packages"),
                    "give a package's name alone, as --dry-run shows it"
                ));
            }
        }
        Ok(originals)
    }

    /// Publishing would refuse it too, but only after the long work.
    fn refuse_other_bytes(&self, entry: &Entry, present: &DestinationIndex) -> Result<()> {
        let there = present.entry(&entry.key);
        if !self.args.destination.force
            && there.is_some_and(|there| there.sha256() != entry.sha256())
        {
            return Err(repack_channel::Error::Taken(entry.key.clone()).into());
        }
        Ok(())
    }

    /// By the positions of their originals, with their URLs at the destination.
    fn earlier_slim_builds(
        &self,
        mirror: &SlimMirror,
        originals: &Originals,
        present: &DestinationIndex,
    ) -> Result<BTreeMap<usize, RepoDataRecord>> {
        let info = self.session.services.environments()?.info;
        let mut earlier = BTreeMap::new();
        for position in mirror.slim().filter(|_| !self.args.destination.force) {
            let Some(entry) = present.entry(&mirror.slim_key(position)) else {
                continue;
            };
            let record = self.args.destination.to.record_of(entry)?;
            let provenance = self.context.runtime.block_on(info.provenance(&record))?;
            let original = &originals.mirrored[position].entry;
            // `build` and `import` make slim builds under the same names, from the same sources.
            let is_of_original = provenance.is_some_and(|provenance| {
                provenance
                    .original()
                    .is_none_or(|source| source.sha256 == original.sha256())
            });
            if !is_of_original {
                bail!(Hinted::new(
                    format!(
                        "the channel's {} was not made from this {}",
                        entry.key,
                        original.file()
                    ),
                    "replace it with --force, which breaks lock files that name it",
                ));
            } else if !entry.is_live() {
                bail!(Hinted::new(
                    format!("the channel's {} is yanked or revoked", entry.key),
                    "lift that with `repack unyank`, or leave the package as it is with --whole"
                ));
            }
            earlier.insert(position, record);
        }
        Ok(earlier)
    }

    /// The entry of each slim build, and those that must be published for the channel to list them so.
    fn listed_slim_builds(
        &self,
        mirror: &SlimMirror,
        earlier: &BTreeMap<usize, RepoDataRecord>,
        built: Option<&mut Unpublished>,
    ) -> Result<(BTreeMap<usize, PackageRecord>, Vec<Package>)> {
        let mut new = built
            .map(|built| std::mem::take(&mut built.packages))
            .unwrap_or_default();
        let (mut records, mut packages) = (BTreeMap::new(), Vec::new());
        for position in mirror.slim() {
            let mut package = match earlier.get(&position) {
                Some(RepoDataRecord { package_record, .. })
                    if self.context.signing_key.is_none()
                        && mirror
                            .corrections(position, package_record)
                            .agree_with(package_record) =>
                {
                    records.insert(position, package_record.clone());
                    continue;
                }
                Some(outdated) => {
                    fetch_locked(&[outdated.into()], self.session, self.context).remove(0)?
                }
                None => new.remove(0),
            };
            package.list_with(mirror.corrections(position, &package.entry()?.record));
            records.insert(position, package.entry()?.record);
            packages.push(package);
        }
        Ok((records, packages))
    }
}
