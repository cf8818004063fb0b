//! From what the user pointed `new` or `update` at to proposed recipes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use pep508_rs::PackageName;
use rattler_conda_types::Subdir;
use repack_build::Environments;
use repack_error::Hinted;
use repack_scaffold::{Archive, Download, Draft, Drafted, Identity, Manifest, Sibling, Suppliers};
use repack_source::{Fetched, Placement};
use repack_wheels::{Offer, RetryPolicy, Wheel};

use crate::catalog::KNOWN_LIBRARIES;
use crate::context::Session;
use crate::{machine, output};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// The Python that a recipe's wheel is chosen for unless its variants name another.
const PYTHON: &str = "3.12";

/// What the user pointed `new` or `update` at.
pub enum Input {
    Manifest(Manifest),
    File {
        file: Fetched,
        /// How a recipe names it.
        location: String,
    },
    Project(Identity),
}

impl Input {
    pub fn read(source: &str, session: &Session) -> Result<Self> {
        let is_local = Path::new(source).is_file();
        if !is_local && !source.contains(':') {
            return Self::project(source);
        }
        let location = if is_local {
            std::path::absolute(source)?.display().to_string()
        } else {
            source.to_owned()
        };
        // The user chose this file, and its hash is what the recipe will pin, so it needs no checksum.
        let mut downloads = session.services.downloads.clone();
        downloads.fetcher.allow_unverified = true;
        let file = downloads.file(std::slice::from_ref(&location), &[], &session.task)?;
        if !file.name.ends_with(".json") {
            let location = if is_local {
                location
            } else {
                repack_http::public_url(source)
            };
            return Ok(Self::File { file, location });
        } else if fs_err::metadata(&file.path)?.len() > MAX_MANIFEST_BYTES {
            bail!("{source} is over the limit of 16 MiB for a manifest");
        }
        Ok(Self::Manifest(Manifest::parse(
            &fs_err::read(&file.path)?,
            source,
        )?))
    }

    fn project(source: &str) -> Result<Self> {
        let (project, version) = source.split_once("==").unwrap_or((source, ""));
        // A project's name may have dots, but without a version it is likelier a mistyped file's.
        let is_like_file = project.contains('.') && version.is_empty();
        let Some(name) = project
            .parse::<PackageName>()
            .ok()
            .filter(|_| !is_like_file)
        else {
            bail!(Hinted::new(
                format!("{source} does not exist"),
                "give a file, a URL, or a wheel as PROJECT==VERSION"
            ));
        };
        Ok(Self::Project(Identity {
            name: name.to_string(),
            version: version.to_owned(),
        }))
    }
}

pub struct Drafter<'a> {
    pub session: &'a Session,
    pub environments: Environments,
    pub platform: Subdir,
    /// Whether required wheels are to have recipes of their own.
    pub is_recursive: bool,
}

/// The wheels that have been read for one command, by project.
#[derive(Default)]
struct RequiredWheels {
    archives: BTreeMap<String, Archive>,
    siblings: BTreeMap<String, Sibling>,
}

impl Drafter<'_> {
    fn wheel<'a>(&self, project: &'a str, version: &'a str, sha256: &'a str) -> Wheel<'a> {
        Wheel {
            project,
            version,
            sha256,
            platform: self.platform.as_str(),
            python: PYTHON,
            retry_policy: RetryPolicy::Retry,
        }
    }

    /// An empty version means the newest.
    pub fn look_up(&self, project: &str, version: &str) -> Result<Offer> {
        let Session { services, task, .. } = self.session;
        Ok(services
            .downloads
            .look_up_wheel(self.wheel(project, version, ""), task)?)
    }

    pub fn read_wheel(&self, project: &str, offer: Offer) -> Result<Archive> {
        let Session { services, task, .. } = self.session;
        let file = services
            .downloads
            .wheel(self.wheel(project, &offer.version, &offer.sha256), task)?;
        let identity = Identity {
            name: project.to_owned(),
            version: offer.version,
        };
        self.read_file(&file, identity, None)
    }

    pub fn read_file(
        &self,
        file: &Fetched,
        identity: Identity,
        location: Option<&str>,
    ) -> Result<Archive> {
        let scratch = self.session.services.scratch.folder("new")?;
        let unpacked = &scratch.path().join("files");
        let placement = Placement {
            destination: unpacked,
            name: &file.name,
            unpack: true,
            hoist: true,
            threads: machine::cores().get(),
        };
        repack_source::place_file(
            file,
            placement,
            &self.session.task.begin("unpack", &file.name).progress(),
        )?;
        let download = Download {
            identity,
            location: location.map(str::to_owned),
            sha256: file.sha256.clone(),
            platform: self.platform,
        };
        Ok(Archive::read(download, unpacked)?)
    }

    /// The archive's recipe, and by project those of the wheels that it depends on by their own names.
    pub fn draft(
        &self,
        archive: &Archive,
        name: Option<&str>,
    ) -> Result<(Draft, BTreeMap<String, Draft>)> {
        let mut required = RequiredWheels::default();
        let mut waiting = Vec::new();
        if self.is_recursive || archive.needs_siblings() {
            waiting = archive.required_wheels();
        }
        while let Some((project, versions)) = waiting.pop() {
            if !required.archives.contains_key(&project) {
                let archive = self.read_wheel(&project, self.first_offer(&project, &versions)?)?;
                waiting.extend(archive.required_wheels());
                let sibling = archive.as_sibling(self.name_for(&archive)?);
                required.siblings.insert(project.clone(), sibling);
                required.archives.insert(project, archive);
            }
        }
        let suppliers = Suppliers {
            known: KNOWN_LIBRARIES,
            siblings: &required.siblings,
        };
        let mut others = BTreeMap::new();
        for (project, archive) in &required.archives {
            others.insert(
                project.clone(),
                archive.draft(Some(&required.siblings[project].name), suppliers)?,
            );
        }
        let name = name.map_or_else(|| self.name_for(archive), |name| Ok(name.to_owned()))?;
        Ok((archive.draft(Some(&name), suppliers)?, others))
    }

    fn name_for(&self, archive: &Archive) -> Result<String> {
        self.free_name(archive.default_name(), archive.project(), archive.paths())
    }

    /// `usual`, unless a package of `project` with the files `paths` would then take the place of other software.
    pub fn free_name(
        &self,
        usual: String,
        project: &str,
        paths: &BTreeSet<String>,
    ) -> Result<String> {
        let Some(channel) = repack_build::channel_of_unrelated(
            &usual,
            paths,
            self.platform,
            &self.environments,
            &self.session.task,
        )?
        else {
            return Ok(usual);
        };
        let name = if project == usual {
            format!("{usual}-vendor")
        } else {
            project.to_owned()
        };
        self.session.task.notice(&format!(
            "{channel} has other software called {usual}, so this package is {name}; --name chooses another"
        ));
        Ok(name)
    }

    fn first_offer(&self, project: &str, versions: &[String]) -> Result<Offer> {
        let (last, preferred) = versions
            .split_last()
            .map_or(("", &[][..]), |(last, rest)| (last, rest));
        let found = preferred
            .iter()
            .find_map(|version| self.look_up(project, version).ok());
        found.map_or_else(|| self.look_up(project, last), Ok)
    }
}

/// What `new` would write for the release. `None` if that is not about this recipe, or has the same files as before.
pub fn draft_again(
    drafted: &Drafted,
    input: Option<&Input>,
    session: &Session,
) -> Result<Option<Drafted>> {
    let choices = &drafted.choices;
    let name = Some(choices.name.as_str());
    let drafter = Drafter {
        session,
        environments: session.services.environments()?,
        platform: choices.platform,
        is_recursive: choices.is_recursive,
    };
    let from_index = |version: &str| {
        let offer = drafter.look_up(&choices.subject, version)?;
        let is_new = !drafted.has_hash(&offer.sha256);
        is_new
            .then(|| drafter.read_wheel(&choices.subject, offer))
            .transpose()
    };
    let archive = match (input, &choices.base_url) {
        (Some(Input::Manifest(manifest)), Some(base_url))
            if manifest.choose(Some(&choices.subject)).is_ok() =>
        {
            let newer = Drafted::new(
                choices.clone(),
                manifest.draft(&choices.subject, base_url, name)?.files,
            );
            return Ok(Some(newer).filter(|newer| !newer.has_same_sources(drafted)));
        }
        (Some(Input::File { file, location }), None) => {
            let identity = Identity::of(&file.name);
            let is_new = identity.name == choices.subject && !drafted.has_hash(&file.sha256);
            is_new
                .then(|| drafter.read_file(file, identity, Some(location)))
                .transpose()?
        }
        (Some(Input::Project(project)), None) if project.name == choices.subject => {
            from_index(&project.version)?
        }
        (None, None) if drafted.is_of_wheel() => from_index("")?,
        _ => None,
    };
    let Some(archive) = archive else {
        return Ok(None);
    };
    let (draft, required) = drafter.draft(&archive, name)?;
    for note in &draft.notes {
        session.task.notice(note);
    }
    for (project, other) in required {
        output::message(format!(
            "it depends on `{}`, which goes with {project}=={}",
            other.name, other.version
        ));
    }
    Ok(Some(Drafted::new(choices.clone(), draft.files)))
}
