//! Fetching a plan's sources, and putting them into its work folders.

use std::path::{Path, PathBuf};

use repack_env::Tool;
use repack_package::{SourceKind, SourceRecord};
use repack_recipe::{Origin, Plan, Source};
use repack_source::{Checkout, Fetched, Inventory, Lease, Placement, RetryPolicy, Wheel};
use tokio::task::block_in_place;

use crate::legacy::error::{Error, Result};
use crate::legacy::workshop::Workshop;

/// A source in its work folder.
#[derive(Debug)]
pub(crate) struct Unpacked {
    pub record: SourceRecord,
    pub inventory: Inventory,
    /// Its folder under the work folder.
    pub folder: String,
    _lease: Option<Lease>,
}

/// The sources of each stage, and of each output's own step.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    pub stages: Vec<Vec<Unpacked>>,
    pub outputs: Vec<Vec<Unpacked>>,
}

/// Each stage has a work folder, which its outputs share. Any other output has its own.
pub(crate) fn work_folder(scratch: &Path, step: usize) -> PathBuf {
    scratch.join(if step == 0 {
        "work".into()
    } else {
        format!("work-{step}")
    })
}

pub(crate) fn work_folder_of(scratch: &Path, plan: &Plan, output: usize) -> PathBuf {
    work_folder(
        scratch,
        plan.outputs[output]
            .stage
            .unwrap_or(plan.stages.len() + output),
    )
}

impl Sources {
    pub fn of(&self, plan: &Plan, output: usize) -> Vec<&Unpacked> {
        plan.outputs[output]
            .stage
            .iter()
            .flat_map(|stage| &self.stages[*stage])
            .chain(&self.outputs[output])
            .collect()
    }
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

impl Workshop {
    /// Nothing is unpacked until every file has arrived and has been verified.
    pub(crate) async fn gather(
        &self,
        plan: &Plan,
        scratch: &Path,
        impatient: bool,
    ) -> Result<Sources> {
        let mut files = Vec::new();
        for source in plan.steps().flat_map(|step| &step.sources) {
            files.push(
                self.fetch(source, plan.target.as_str(), impatient)
                    .await
                    .map_err(located(source))?,
            );
        }
        let (mut files, mut placed) = (files.into_iter(), Vec::new());
        for (index, step) in plan.steps().enumerate() {
            let work = index.checked_sub(plan.stages.len()).map_or_else(
                || work_folder(scratch, index),
                |output| work_folder_of(scratch, plan, output),
            );
            fs_err::create_dir_all(&work)?;
            let mut own = Vec::new();
            for (source, file) in step.sources.iter().zip(&mut files) {
                own.push(
                    self.place(source, file, plan, &work)
                        .await
                        .map_err(located(source))?,
                );
            }
            placed.push(own);
        }
        Ok(Sources {
            outputs: placed.split_off(plan.stages.len()),
            stages: placed,
        })
    }

    /// `None` for a source that is no single file.
    pub(crate) async fn fetch(
        &self,
        source: &Source,
        platform: &str,
        impatient: bool,
    ) -> Result<Option<Fetched>> {
        let expected: Vec<_> = source
            .checksums
            .iter()
            .map(|checksum| (checksum.algorithm, checksum.hex.as_str()))
            .collect();
        let urls = match &source.origin {
            Origin::Urls(urls) => urls.clone(),
            Origin::Path(path) if !path.is_dir() => vec![path.display().to_string()],
            Origin::Wheel {
                project,
                version,
                python,
            } => {
                let sha256 = expected
                    .iter()
                    .find(|(algorithm, _)| *algorithm == "sha256")
                    .map_or("", |(_, hex)| hex);
                return self
                    .fetch_wheel(Wheel {
                        project,
                        version,
                        sha256,
                        platform,
                        python,
                        retry_policy: if impatient {
                            RetryPolicy::FailFast
                        } else {
                            RetryPolicy::Retry
                        },
                    })
                    .await
                    .map(Some);
            }
            _ => return Ok(None),
        };
        self.reporter.phase(
            "fetch",
            &repack_http::redact(urls.first().map_or("", String::as_str)),
        );
        Ok(Some(
            self.fetcher
                .file(&urls, &expected, &|done, total| {
                    self.reporter.progress(done, total)
                })
                .await?,
        ))
    }

    /// Fetches a wheel with pip, which is installed on first need.
    pub async fn fetch_wheel(&self, wheel: Wheel<'_>) -> Result<Fetched> {
        self.reporter.phase(
            "fetch",
            &format!("the wheel {}=={}", wheel.project, wheel.version),
        );
        wheel
            .fetch(&self.fetcher, &self.runner, async {
                Ok(self.environments.tools.cached(Tool::PIP).await?)
            })
            .await
    }

    /// Asks the index for a wheel's version and sha256. An empty version means the newest.
    pub fn look_up_wheel(&self, wheel: Wheel) -> Result<(String, String)> {
        let python = self.wait(self.environments.tools.cached(Tool::PIP))?;
        let offer = self.wait(wheel.look_up(&self.runner, &python))?;
        Ok((offer.version, offer.sha256))
    }

    async fn place(
        &self,
        source: &Source,
        file: Option<Fetched>,
        plan: &Plan,
        work: &Path,
    ) -> Result<Unpacked> {
        let destination = work.join(&source.folder);
        // An earlier source may have put a link where this one's folder is.
        if destination
            .ancestors()
            .take_while(|folder| *folder != work)
            .any(Path::is_symlink)
        {
            return Err(Error::Recipe {
                place: source.location.clone(),
                cause: format!(
                    "the folder `{}` is a link from another source\n  help: choose another `folder`",
                    source.folder
                ),
            });
        }
        let name_of = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let mut record = SourceRecord {
            patches: source.patches.iter().map(|patch| name_of(patch)).collect(),
            ..SourceRecord::default()
        };
        let (mut inventory, mut lease) = (Inventory::new(), None);
        if let Some(file) = file {
            let name = source.file_name.clone().unwrap_or(file.name.clone());
            self.reporter.phase("unpack", &name);
            let placement = Placement {
                destination: &destination,
                name: &name,
                unpack: source.unpack,
                hoist: source.hoist,
                threads: std::thread::available_parallelism().map_or(1, usize::from),
            };
            let progress = |done, total| self.reporter.progress(done, total);
            repack_source::Placed { inventory, lease } = block_in_place(|| {
                repack_source::place_file_through(
                    &self.access.cache.part("unpacked"),
                    &file,
                    placement,
                    &progress,
                )
            })?;
            record = SourceRecord {
                name,
                sha256: Some(file.sha256),
                unpack: source.unpack,
                hoist: source.hoist,
                ..record
            };
        }
        match &source.origin {
            Origin::Urls(urls) => {
                record.urls = urls
                    .iter()
                    .filter(|url| url.contains(':'))
                    .map(|url| repack_http::public_url(url))
                    .collect();
                record.kind = if record.urls.is_empty() {
                    SourceKind::Path
                } else {
                    SourceKind::Url
                };
            }
            Origin::Wheel {
                project,
                version,
                python,
            } => {
                let (version, python, platform) = (
                    Some(version.clone()),
                    Some(python.clone()),
                    Some(plan.target.to_string()),
                );
                record = SourceRecord {
                    kind: SourceKind::Wheel,
                    name: project.clone(),
                    version,
                    python,
                    platform,
                    ..record
                };
            }
            Origin::Git { url, revision } => {
                self.reporter.phase("fetch", &repack_http::redact(url));
                let git = self.environments.tools.on_path_or_cached(Tool::GIT).await?;
                let checkout = Checkout {
                    git: &git,
                    url,
                    revision: revision.as_deref(),
                    destination: &destination,
                };
                let commit = checkout.run(&self.fetcher, &self.runner).await?;
                let urls = Vec::from_iter(url.contains(':').then(|| repack_http::public_url(url)));
                record = SourceRecord {
                    kind: SourceKind::Git,
                    name: name_of(urls.first().map_or("repository", String::as_str).as_ref()),
                    urls,
                    version: Some(commit),
                    ..record
                };
            }
            Origin::Path(folder) if folder.is_dir() => {
                let skip: Vec<_> = [self.access.cache.0.as_path()]
                    .into_iter()
                    .chain(self.access.local_channel.as_deref())
                    .collect();
                inventory = block_in_place(|| {
                    repack_source::copy_folder(
                        folder,
                        &destination,
                        &skip,
                        plan.recipe.ends_with("recipe.yaml"),
                    )
                })?;
                record.name = "folder".into();
            }
            Origin::Path(_) => {}
        }
        for patch in &source.patches {
            let program = self
                .environments
                .tools
                .on_path_or_cached(Tool::PATCH)
                .await?;
            repack_source::apply_patch(&self.runner, &program, patch, &destination).await?;
        }
        Ok(Unpacked {
            record,
            inventory,
            folder: source.folder.clone(),
            _lease: lease,
        })
    }
}
