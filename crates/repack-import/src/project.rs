//! A chosen wheel, with all that can be known of it before it is downloaded.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;

use pep440_rs::Version;
use pep508_rs::PackageName;
use repack_build::{Part, Services, Task, parallel};
use repack_digest::Algorithm;
use repack_env::Python;
use repack_recipe::WheelLayout;
use repack_source::Fetched;
use repack_wheels::{
    Choice, ChosenWheel, Indexes, Listing, Metadata, Place, Target, is_extension_module,
    is_named_like_library, top_modules,
};

use crate::error::{Error, Result, refused};

const READS_AT_ONCE: usize = 8;

pub(crate) type Projects = BTreeMap<PackageName, Project>;
/// By path in a prefix, each with its sha256 if that is known.
pub(crate) type Files = BTreeMap<String, Option<String>>;

#[derive(Debug)]
pub(crate) struct Project {
    pub wheel: ChosenWheel,
    pub sha256: String,
    /// Its paths and URLs, with credentials.
    pub places: Vec<String>,
    pub listing: Listing,
    pub metadata: Metadata,
    pub layout: WheelLayout,
    /// Where its files go in a prefix.
    pub paths: Arc<[String]>,
    /// The outermost ones, by which it is imported.
    pub modules: BTreeSet<String>,
}

impl Project {
    pub fn name(&self) -> &PackageName {
        &self.wheel.name.project
    }

    pub fn version(&self) -> &Version {
        &self.wheel.name.version
    }

    /// The paths that are named like libraries or extension modules.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        let paths = self.paths.iter().map(String::as_str);
        paths.filter(|path| is_named_like_library(path))
    }

    /// By installed path, each with its sha256 if the wheel states it. Installers rewrite the `.dist-info`, so that is left out.
    pub fn files(&self) -> Files {
        let Listing {
            members, dist_info, ..
        } = &self.listing;
        let mut digests = self.listing.recorded_sha256();
        let outside = members
            .keys()
            .filter(|member| !member.starts_with(dist_info));
        let files = outside.filter_map(|member| {
            Some((
                self.layout.installed_path(member)?,
                digests.remove(member.as_str()),
            ))
        });
        files.collect()
    }

    /// Whether `path` is in one of its modules, unlike a stray README or test.
    pub fn is_code(&self, path: &str) -> bool {
        let inside = path
            .strip_prefix(&self.layout.site_packages)
            .unwrap_or_default();
        let top = inside.trim_start_matches('/').split(['/', '.']).next();
        is_named_like_library(path)
            || self
                .modules
                .iter()
                .any(|module| module.split('.').next() == top)
    }

    /// Whether it is the same for every platform.
    pub fn is_pure(&self) -> bool {
        !self.wheel.fit.is_for_one_platform && self.libraries().next().is_none()
    }

    /// Whether all its native code is in extension modules.
    pub fn has_only_modules(&self) -> bool {
        let has_libraries = self.libraries().next().is_some();
        self.is_pure() || (has_libraries && self.libraries().all(is_extension_module))
    }

    /// Relative to `site-packages`.
    pub fn files_in_site_packages(&self) -> impl Iterator<Item = &str> {
        let paths = self.paths.iter();
        paths.filter_map(|path| {
            path.strip_prefix(&self.layout.site_packages)?
                .strip_prefix('/')
        })
    }
}

pub(crate) fn read_all(
    choice: &Choice,
    indexes: &Indexes,
    services: &Services,
    task: &Task,
) -> Result<Projects> {
    let _phase = task.begin(
        "read",
        &format!("the metadata of {} wheels", choice.wheels.len()),
    );
    let reader = Reader {
        indexes,
        target: choice.target,
        services,
        task,
    };
    let projects = parallel::map(&choice.wheels, READS_AT_ONCE, |wheel| reader.read(wheel))?;
    Ok(projects
        .into_iter()
        .map(|project| (project.name().clone(), project))
        .collect())
}

struct Reader<'a> {
    indexes: &'a Indexes,
    target: Target,
    services: &'a Services,
    task: &'a Task,
}

fn unreadable(wheel: &ChosenWheel, cause: impl std::fmt::Display) -> Error {
    refused(
        format!("cannot read {}: {cause}", wheel.file_name),
        "fetch the file again, or take another release",
    )
}

impl Reader<'_> {
    fn read(&self, wheel: &ChosenWheel) -> Result<Project> {
        let mut places = vec![match &wheel.place {
            Place::Path(path) => path.display().to_string(),
            Place::Url(url) => self.indexes.with_credentials(url.clone()).to_string(),
        }];
        let is_allowed = |sha256: &&String| {
            wheel.allowed_hashes.is_empty() || allows(wheel, Algorithm::Sha256, sha256)
        };
        let (sha256, listing) = match (wheel.hashes.get("sha256").filter(is_allowed), &wheel.place)
        {
            (Some(sha256), _) if !Algorithm::Sha256.could_give(sha256) => {
                return Err(unreadable(wheel, "its sha256 is not 64 hexadecimal digits"));
            }
            (Some(sha256), Place::Path(path)) => (sha256.clone(), list_file(path, wheel)?),
            (Some(sha256), Place::Url(_)) => {
                (sha256.clone(), self.list_remote(&places, sha256, wheel)?)
            }
            // Only the file itself can tell.
            (None, _) => {
                let file = self.download(&places, wheel)?;
                check_allowed_hashes(wheel, &file)?;
                places.insert(0, file.path.display().to_string());
                (file.sha256, list_file(&file.path, wheel)?)
            }
        };
        let layout = self.layout(wheel, &listing);
        let mut project = Project {
            wheel: wheel.clone(),
            sha256,
            places,
            metadata: Metadata::of(&listing).map_err(|cause| unreadable(wheel, cause))?,
            paths: listing
                .members
                .keys()
                .filter_map(|member| layout.installed_path(member))
                .collect(),
            listing,
            layout,
            modules: BTreeSet::new(),
        };
        project.modules = top_modules(
            project.files_in_site_packages(),
            &project.listing.search_folders(),
        );
        Ok(project)
    }

    /// The lock file that the import writes pins a file whose index gives no hash.
    fn download<'w>(&self, places: &[String], wheel: &'w ChosenWheel) -> Result<Fetched> {
        let mut downloads = self.services.downloads.clone();
        downloads.fetcher.allow_unverified = true;
        let known =
            |(name, hex): (&String, &'w String)| Some((Algorithm::named(name)?, hex.as_str()));
        let expected = Vec::from_iter(wheel.hashes.iter().filter_map(known));
        let is_accepted = self.services.downloads.fetcher.allow_unverified;
        if expected.is_empty() && !wheel.hashes.is_empty() && !is_accepted {
            let unknown = Vec::from_iter(wheel.hashes.keys().map(String::as_str));
            return Err(refused(
                format!(
                    "{} cannot be verified, since repack knows no {}",
                    wheel.file_name,
                    unknown.join(" or ")
                ),
                "give its sha256, or pass --allow-unverified",
            ));
        }
        Ok(downloads.file(places, &expected, self.task)?)
    }

    /// Kept in the cache, since a wheel that the channels stand in for is never downloaded.
    fn list_remote(&self, places: &[String], sha256: &str, wheel: &ChosenWheel) -> Result<Listing> {
        let folder = self.services.cache.folder(Part::METADATA);
        let kept = folder.join(format!("wheel-{sha256}.{}.json", Listing::FORMAT));
        if let Ok(Ok(listing)) = fs_err::read(&kept).map(|bytes| serde_json::from_slice(&bytes)) {
            return Ok(listing);
        }
        let opening = async {
            io::Result::Ok(
                self.services
                    .downloads
                    .fetcher
                    .open_remote(&places[0])
                    .await,
            )
        };
        let listing = match self.task.wait(opening)? {
            Some(remote) => {
                let size = remote.size();
                Listing::read(remote, size, &wheel.name.project)
                    .map_err(|cause| unreadable(wheel, cause))?
            }
            None => list_file(&self.download(places, wheel)?.path, wheel)?,
        };
        fs_err::create_dir_all(&folder)?;
        let partial = tempfile::NamedTempFile::new_in(folder)?;
        fs_err::write(
            &partial,
            serde_json::to_vec(&listing).map_err(io::Error::from)?,
        )?;
        partial.persist(kept).map_err(io::Error::from)?;
        Ok(listing)
    }

    /// pip's folders.
    fn layout(&self, wheel: &ChosenWheel, listing: &Listing) -> WheelLayout {
        let Target { python, .. } = self.target;
        let project = &wheel.name.project;
        let (scripts, headers) = if self.target.subdir().is_windows() {
            ("Scripts", format!("Include/{project}"))
        } else {
            ("bin", format!("include/python{python}/{project}"))
        };
        WheelLayout {
            dist_info: listing.dist_info.clone(),
            site_packages: python_of(self.target).site_packages().display().to_string(),
            scripts: scripts.into(),
            headers,
            read_early: listing.digests(),
            left_out: BTreeSet::new(),
        }
    }
}

fn allows(wheel: &ChosenWheel, algorithm: Algorithm, hex: &str) -> bool {
    let mut allowed = wheel
        .allowed_hashes
        .get(algorithm.name())
        .into_iter()
        .flatten();
    allowed.any(|allowed| allowed.eq_ignore_ascii_case(hex))
}

fn check_allowed_hashes(wheel: &ChosenWheel, file: &Fetched) -> Result<()> {
    if wheel.allowed_hashes.is_empty() || allows(wheel, Algorithm::Sha256, &file.sha256) {
        return Ok(());
    }
    for algorithm in wheel
        .allowed_hashes
        .keys()
        .filter_map(|name| Algorithm::named(name))
    {
        if allows(
            wheel,
            algorithm,
            &algorithm.of_stream(fs_err::File::open(&file.path)?)?.hex,
        ) {
            return Ok(());
        }
    }
    Err(refused(
        format!(
            "no `--hash` allows {}, which has the sha256 {}",
            wheel.file_name, file.sha256
        ),
        "find out why the file has changed, or add the hash of this platform's wheel",
    ))
}

pub(crate) fn python_of(target: Target) -> Python {
    Python::of_release(&target.python.to_string(), target.subdir())
        .expect("a release has two places")
}

fn list_file(path: &Path, wheel: &ChosenWheel) -> Result<Listing> {
    let read = || {
        let file = fs_err::File::open(path)?;
        let size = file.metadata()?.len();
        Listing::read(BufReader::new(file), size, &wheel.name.project)
    };
    read().map_err(|cause| unreadable(wheel, cause))
}
