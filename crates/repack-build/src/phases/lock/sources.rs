//! Fetching a plan's sources, and putting them into its work folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use repack_digest::{Algorithm, sha256_of, sha256_of_bytes};
use repack_http::public_url;
use repack_package::{SourceKind, SourceRecord};
use repack_recipe::{Globs, Origin, Output, Patch, Plan, Source, Step};
use repack_source::{Fetched, Inventory, Lease, Placed, Placement, XZ_BYTES_PER_THREAD};
use repack_wheels::{RetryPolicy, Wheel};

use super::original::unpack_original;
use super::repeat::Pins;
use crate::budget::Budget;
use crate::dirs::BuildDirs;
use crate::downloads::Downloads;
use crate::error::{Error, Result};
use crate::files::{self, Transfer};
use crate::parallel;
use crate::task::Task;

const DOWNLOADS_AT_ONCE: usize = 4;
/// An archive gets a thread for each this many of its bytes.
const BYTES_PER_THREAD: u64 = 4 << 20;

#[derive(Clone, Copy)]
pub(crate) struct SourceRequest<'a> {
    pub plan: &'a Plan,
    pub pins: Pins<'a>,
    pub dirs: BuildDirs<'a>,
    pub retry_policy: RetryPolicy,
    /// Where large archives stay unpacked.
    pub unpacked_cache: &'a Path,
    /// The cache and the output channel, which are no part of a source folder that holds them.
    pub own_folders: &'a [&'a Path],
}

/// A source in its work folder.
#[derive(Debug)]
pub(crate) struct LockedSource {
    pub record: SourceRecord,
    /// Before any patch.
    pub inventory: Inventory,
    pub folder: PathBuf,
}

/// A step's work folder, with the sources that are in it by the time that the step runs.
#[derive(Debug, Clone)]
pub(crate) struct WorkFolder {
    pub path: PathBuf,
    pub sources: Vec<Arc<LockedSource>>,
    /// Those that describe the first source.
    pub git_variables: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub(crate) struct Sources {
    stages: BTreeMap<String, WorkFolder>,
    outputs: BTreeMap<String, WorkFolder>,
    pub leases: Vec<Lease>,
}

impl Sources {
    pub fn of_stage(&self, stage: &Step) -> &WorkFolder {
        &self.stages[&stage.name]
    }

    pub fn of_output(&self, output: &Output) -> &WorkFolder {
        &self.outputs[&output.unsolved_file_name()]
    }
}

/// Nothing is unpacked until every file has arrived and has been verified.
pub(crate) fn place_sources(
    request: SourceRequest,
    downloads: &Downloads,
    budget: &Budget,
    task: &Task,
) -> Result<Sources> {
    let plan = request.plan;
    let all = plan
        .steps()
        .flat_map(|step| step.sources.iter().map(move |source| (step, source)));
    let files = parallel::map(all, DOWNLOADS_AT_ONCE, |(step, source)| {
        let mut downloads = downloads.clone();
        // A wheel's name says which version it is.
        if matches!(source.origin, Origin::Urls(_)) {
            downloads.fetcher.recipe_version = step.version.clone();
        }
        let file = fetch(source, request, &downloads, task).map_err(located(source))?;
        Result::<_>::Ok(file.map(|file| (source, file)))
    })?;
    let mut placer = Placer {
        request,
        downloads,
        budget,
        task,
        files: files.into_iter().flatten().collect(),
        leases: Vec::new(),
    };

    let mut sources = Sources::default();
    let mut folders = (0..).map(|number| WorkFolder {
        path: request.dirs.work(number),
        sources: Vec::new(),
        git_variables: BTreeMap::new(),
    });
    let mut new_folder = || folders.next().expect("the numbers do not end");
    for stage in &plan.stages {
        sources
            .stages
            .insert(stage.name.clone(), placer.fill(new_folder(), stage)?);
    }
    for output in &plan.outputs {
        // The outputs of a stage share its work folder.
        let shared = output
            .stage
            .map(|position| sources.of_stage(&plan.stages[position]).clone());
        let mut folder = placer.fill(shared.unwrap_or_else(&mut new_folder), &output.step)?;
        if let Some(original) = &output.original {
            let unpacked = unpack_original(original, &folder.path, budget, task)?;
            folder.sources.push(Arc::new(unpacked));
        }
        sources.outputs.insert(output.unsolved_file_name(), folder);
    }
    sources.leases = placer.leases;
    Ok(sources)
}

fn located(source: &Source) -> impl Fn(Error) -> Error {
    |error| match error {
        Error::Source { error, .. } => Error::Source {
            place: source.location.clone(),
            error,
        },
        other => other,
    }
}

/// `None` for a source that is no single file.
fn fetch(
    source: &Source,
    request: SourceRequest,
    downloads: &Downloads,
    task: &Task,
) -> Result<Option<Fetched>> {
    let expected: Vec<_> = source
        .checksums
        .iter()
        .map(|checksum| (checksum.algorithm, checksum.hex.as_str()))
        .collect();
    let file = match &source.origin {
        Origin::Urls(urls) => downloads.file(urls, &expected, task)?,
        Origin::Path(path) if !path.is_dir() => {
            downloads.file(&[path.display().to_string()], &expected, task)?
        }
        Origin::Wheel { places, .. } if !places.is_empty() => {
            downloads.file(places, &expected, task)?
        }
        Origin::Wheel {
            project,
            version,
            python,
            ..
        } => {
            let sha256 = source
                .checksums
                .iter()
                .find(|checksum| checksum.algorithm == Algorithm::Sha256);
            let wheel = Wheel {
                project,
                version,
                sha256: sha256.map_or("", |checksum| &checksum.hex),
                platform: request.plan.target.as_str(),
                python,
                retry_policy: request.retry_policy,
            };
            downloads.wheel(wheel, task)?
        }
        Origin::Path(_) | Origin::Git { .. } => return Ok(None),
    };
    Ok(Some(file))
}

/// A path on this machine means nothing to the package's users.
fn public_urls(places: &[String]) -> Vec<String> {
    let urls = places.iter().filter(|place| place.contains(':'));
    urls.map(|url| public_url(url)).collect()
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

struct Placer<'a> {
    request: SourceRequest<'a>,
    downloads: &'a Downloads,
    budget: &'a Budget,
    task: &'a Task,
    files: Vec<(&'a Source, Fetched)>,
    leases: Vec<Lease>,
}

impl Placer<'_> {
    /// In the recipe's order, since a later source may overwrite an earlier one's files.
    fn fill(&mut self, mut work: WorkFolder, step: &Step) -> Result<WorkFolder> {
        fs_err::create_dir_all(&work.path)?;
        for source in &step.sources {
            let mut placed = self.place(source, &work.path).map_err(located(source))?;
            placed.record.built_from = step
                .wheel
                .as_ref()
                .and_then(|wheel| wheel.built_from.clone());
            work.sources.push(Arc::new(placed));
        }
        if let Some(first) = step.sources.first().filter(|first| self.describes(first)) {
            let repository = work.path.join(&first.folder);
            work.git_variables = self.downloads.git_variables(&repository, self.task)?;
        }
        Ok(work)
    }

    /// As in conda-build, a folder that happens to be a repository is no reason to install git.
    fn describes(&self, source: &Source) -> bool {
        self.request.plan.conventions.sets_git_variables
            && match source.origin {
                Origin::Git { .. } => true,
                Origin::Path(_) => self.downloads.runner.find("git").is_some(),
                Origin::Urls(_) | Origin::Wheel { .. } => false,
            }
    }

    fn place(&mut self, source: &Source, work: &Path) -> Result<LockedSource> {
        let folder = work.join(&source.folder);
        // An earlier source may have put a link where this one's folder is.
        if folder
            .ancestors()
            .take_while(|step| *step != work)
            .any(Path::is_symlink)
        {
            let cause = format!(
                "the folder `{}` is a link from another source",
                source.folder
            );
            return Err(
                Error::recipe(source.location.as_ref(), cause).with_hint("choose another `folder`")
            );
        }
        let mut placed = match &source.filter {
            Some(filter) => self.place_filtered(source, filter, folder)?,
            None => self.place_whole(source, folder)?,
        };
        for patch in &source.patches {
            let patch = &match patch {
                Patch::File(path) => path.clone(),
                Patch::OfSource(path) => work.join(path),
            };
            self.downloads
                .apply_patch(patch, &placed.folder, self.task)?;
            placed.record.patches.push(file_name(patch));
            placed.record.patch_sha256.push(sha256_of(patch)?);
        }
        Ok(placed)
    }

    fn place_whole(&mut self, source: &Source, folder: PathBuf) -> Result<LockedSource> {
        let file = self
            .files
            .iter()
            .find(|(known, _)| *known == source)
            .map(|(_, file)| file.clone());
        match (&source.origin, file) {
            (_, Some(file)) => self.place_file(source, &file, folder),
            (Origin::Git { url, revision }, None) => {
                let pinned = self.request.pins.commit_of(self.request.plan, source);
                self.check_out(url, pinned.or(revision.as_deref()), folder)
            }
            (Origin::Path(path), None) => self.copy_folder(source, path, folder),
            (Origin::Urls(_) | Origin::Wheel { .. }, None) => {
                unreachable!("every file has been fetched")
            }
        }
    }

    /// By way of another folder, since the filter must not touch an earlier source's files.
    fn place_filtered(
        &mut self,
        source: &Source,
        filter: &Globs,
        folder: PathBuf,
    ) -> Result<LockedSource> {
        let unfiltered = self.request.dirs.root.join("unfiltered");
        let mut placed = self.place_whole(source, unfiltered.clone())?;
        fs_err::create_dir_all(&folder)?;
        for path in files::list(&unfiltered)? {
            if filter.matches(&path) {
                files::bring(&unfiltered.join(&path), &folder, &path, Transfer::HardLink)?;
            }
        }
        files::remove(&unfiltered)?;
        placed.inventory.retain(|path, _| filter.matches(path));
        Ok(LockedSource { folder, ..placed })
    }

    fn place_file(
        &mut self,
        source: &Source,
        file: &Fetched,
        folder: PathBuf,
    ) -> Result<LockedSource> {
        let real = fs_err::canonicalize(&file.path)?;
        if self.request.own_folders.contains(&real.as_path()) {
            let cause = format!("the source {} is the signing key", file.path.display());
            return Err(std::io::Error::other(repack_error::Hinted::new(
                cause,
                "take it out of the recipe",
            ))
            .into());
        }
        let offered_name = file
            .offered_name
            .as_ref()
            .filter(|_| source.takes_offered_name);
        let name = source
            .file_name
            .as_ref()
            .or(offered_name)
            .unwrap_or(&file.name);
        let unpack =
            source.unpack && offered_name.is_none_or(|name| !repack_recipe::stays_whole(name));
        let useful_threads = fs_err::metadata(&file.path)?
            .len()
            .div_ceil(BYTES_PER_THREAD);
        let allowance = self.budget.take(useful_threads as usize, |threads| {
            threads as u64 * XZ_BYTES_PER_THREAD
        });
        self.task.check_cancelled()?;
        let phase = self.task.begin("unpack", name);
        let placement = Placement {
            destination: &folder,
            name,
            unpack,
            hoist: source.hoist,
            threads: allowance.threads(),
        };
        let has_script = self.request.plan.steps().any(|step| step.script.is_some());
        let placed = if self.request.plan.conventions.keeps_work {
            let cache = self.request.unpacked_cache;
            repack_source::place_file_through(
                cache,
                has_script,
                file,
                placement,
                &phase.progress(),
            )?
        } else {
            Placed {
                inventory: repack_source::place_file(file, placement, &phase.progress())?,
                lease: None,
            }
        };
        self.leases.extend(placed.lease);
        // Install rules take only what is in the archive.
        if source.keeps_archive && has_script {
            let whole = Placement {
                unpack: false,
                ..placement
            };
            repack_source::place_file(file, whole, &phase.progress())?;
        }

        let mut record = SourceRecord {
            name: name.clone(),
            sha256: Some(file.sha256.clone()),
            unpack,
            hoist: source.hoist,
            ..SourceRecord::default()
        };
        match &source.origin {
            Origin::Urls(urls) if urls.iter().any(|url| url.contains(':')) => {
                record.kind = SourceKind::Url;
                record.urls = public_urls(urls);
            }
            Origin::Wheel {
                project,
                version,
                python,
                places,
            } => {
                record.kind = SourceKind::Wheel;
                record.urls = public_urls(places);
                record.name = project.clone();
                record.version = Some(version.clone());
                record.python = Some(python.clone());
                record.platform = Some(self.request.plan.target.to_string());
            }
            _ => record.kind = SourceKind::Path,
        }
        Ok(LockedSource {
            record,
            inventory: placed.inventory,
            folder,
        })
    }

    fn check_out(
        &self,
        url: &str,
        revision: Option<&str>,
        folder: PathBuf,
    ) -> Result<LockedSource> {
        let commit = self
            .downloads
            .check_out(url, revision, &folder, self.task)?;
        // A path on this machine means nothing to the package's users.
        let public = url.contains(':').then(|| public_url(url));
        let record = SourceRecord {
            kind: SourceKind::Git,
            name: file_name(public.as_deref().unwrap_or("repository").as_ref()),
            urls: public.into_iter().collect(),
            version: Some(commit),
            ..SourceRecord::default()
        };
        Ok(LockedSource {
            record,
            inventory: Inventory::new(),
            folder,
        })
    }

    fn copy_folder(&self, source: &Source, from: &Path, folder: PathBuf) -> Result<LockedSource> {
        let is_wanted = |path: &Path| {
            let filter = source.filter.as_ref();
            filter.is_none_or(|filter| filter.matches(&path.to_string_lossy()))
        };
        let inventory = repack_source::copy_folder(
            from,
            &folder,
            self.request.own_folders,
            source.uses_gitignore,
            is_wanted,
        )?;
        let listing = serde_json::to_vec(&inventory).map_err(std::io::Error::from)?;
        let record = SourceRecord {
            kind: SourceKind::Path,
            name: "folder".into(),
            contents_sha256: Some(sha256_of_bytes(listing)),
            ..SourceRecord::default()
        };
        Ok(LockedSource {
            record,
            inventory,
            folder,
        })
    }
}
