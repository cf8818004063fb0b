//! Moving a recipe to a newer release by editing its text, so that comments and layout stay.
//!
//! The versions change first. The recipe is then read again for every platform and variant, and
//! each source that now names another file gets that file's hash.

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::Subdir;
use regex::{Captures, Regex};
use repack_recipe::{Origin, RenderRequest, Source, survey};

use crate::draft::package_name;
use crate::error::Error;
use crate::identity::Identity;
use crate::manifest::{Artifact, Component, Manifest};

/// What to move to.
#[derive(Debug, Clone, Copy)]
pub enum Release<'a> {
    /// The archives of a manifest.
    Manifest(&'a Manifest),
    /// A version of a project in the index; an empty version means the newest.
    Project(&'a Identity),
    /// One file: its identity, its URL or path, and its sha256.
    File(&'a Identity, &'a str, &'a str),
    /// The newest version of each of the recipe's wheels.
    Newest,
}

/// Gives the version and sha256 of a project's wheel for a version, a platform and a Python.
pub type LookUp<'a> = &'a dyn Fn(&str, &str, Subdir, &str) -> Result<(String, String), String>;

/// A recipe's new text.
#[derive(Debug, Default)]
pub struct Updated {
    /// Equal to the old text if there is nothing to do.
    pub text: String,
    /// What is left for the maintainer.
    pub notes: BTreeSet<String>,
}

fn sha256(source: &Source) -> Option<&str> {
    source
        .checksums
        .iter()
        .find(|checksum| checksum.algorithm == "sha256")
        .map(|checksum| checksum.hex.as_str())
}

fn url(source: &Source) -> Option<&str> {
    if let Origin::Urls(urls) = &source.origin {
        urls.first().map(String::as_str)
    } else {
        None
    }
}

fn file_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

fn identity(source: &Source) -> Option<Identity> {
    match &source.origin {
        Origin::Wheel {
            project, version, ..
        } => Some(Identity {
            name: package_name(project),
            version: version.clone(),
        }),
        _ => url(source).map(|url| Identity::of(file_name(url))),
    }
}

impl Manifest {
    fn component_of(&self, source: &Source) -> Option<&Component> {
        let file = file_name(url(source)?);
        self.components
            .iter()
            .find(|(name, _)| {
                file.strip_prefix(*name)
                    .is_some_and(|rest| rest.starts_with('-'))
            })
            .map(|(_, component)| component)
    }

    fn artifact_of(&self, source: &Source) -> Option<&Artifact> {
        let file = file_name(url(source)?);
        self.component_of(source)?
            .artifacts
            .iter()
            .find(|artifact| file_name(&artifact.relative_path) == file)
    }
}

/// Replaces `old` where a line sets a version or a URL. A line that also has the source's hash is a table's row, and the only one meant.
fn replace_version(
    text: &str,
    old: &str,
    new: &str,
    hashes: &BTreeSet<&str>,
) -> Result<String, Error> {
    let compile = |pattern: &str| Regex::new(pattern).map_err(std::io::Error::other);
    let whole = compile(&format!(r"(^|[^\d.]){}($|\.?[^\d.])", regex::escape(old)))?;
    let sets_it = compile(r"^\s*(\{%-?\s*set\b|(- )?(\w*version|url|fn|file_name):|- \S+://)")?;
    let is_row = |line: &str| whole.is_match(line) && hashes.iter().any(|hash| line.contains(hash));
    let has_rows = text.lines().any(is_row);
    let edit = |line: &str| {
        let (code, comment) = line.split_at(line.find(" #").unwrap_or(line.len()));
        let is_meant = if has_rows {
            is_row(line)
        } else {
            sets_it.is_match(line.trim_start_matches('\u{feff}'))
        };
        if is_meant {
            whole
                .replace_all(code, |found: &Captures| {
                    format!("{}{new}{}", &found[1], &found[2])
                })
                .into_owned()
                + comment
        } else {
            line.to_owned()
        }
    };
    Ok(text.split_inclusive('\n').map(edit).collect())
}

/// The text of the request's recipe, moved to `release`.
pub fn update(
    request: &RenderRequest,
    release: Release,
    look_up: LookUp,
) -> Result<Updated, Error> {
    let (original, recipe) = (
        fs_err::read_to_string(request.recipe)?,
        request.recipe.display(),
    );
    let mut before = survey(request, &original)?;
    before.retain(|_, source| sha256(source).is_some());
    let answers = std::cell::RefCell::new(BTreeMap::new());
    let look_up = |project: &str, version: &str, platform: Subdir, python: &str| {
        let question = [project, version, platform.as_str(), python].map(str::to_owned);
        answers
            .borrow_mut()
            .entry(question)
            .or_insert_with(|| look_up(project, version, platform, python))
            .clone()
    };

    let (mut moves, mut updated) = (
        BTreeMap::<_, (String, BTreeSet<_>)>::new(),
        Updated {
            text: original.clone(),
            ..Updated::default()
        },
    );
    for ((platform, ..), source) in &before {
        let Some(old) = identity(source).filter(|old| !old.version.is_empty()) else {
            continue;
        };
        let newest = |project, python| {
            look_up(project, "", *platform, python)
                .map(|(version, _)| version)
                .map_err(|cause| Error::input(cause, "check the index that pip is set to use"))
        };
        let new = match (release, &source.origin) {
            (Release::Manifest(manifest), _) => manifest
                .component_of(source)
                .map(|component| component.version.clone()),
            (Release::Project(new) | Release::File(new, ..), _) if new.name != old.name => None,
            (Release::Project(new) | Release::File(new, ..), _) if !new.version.is_empty() => {
                Some(new.version.clone())
            }
            (
                _,
                Origin::Wheel {
                    project, python, ..
                },
            ) if !moves.contains_key(&old.version) => Some(newest(project, python)?),
            _ => None,
        };
        if let (Release::File(_, location, _), Some(old), Some(_)) = (release, url(source), &new) {
            updated.text = updated.text.replace(old, location);
        }
        if let Some(new) = new {
            moves
                .entry(old.version)
                .or_insert((new, BTreeSet::new()))
                .1
                .extend(sha256(source));
        }
    }
    if moves.is_empty() {
        let names = BTreeSet::from_iter(
            before
                .values()
                .filter_map(identity)
                .map(|source| source.name),
        );
        return Err(Error::input(
            format!("{recipe}: that release has none of its sources"),
            format!(
                "give a manifest or a wheel for one of: {}",
                Vec::from_iter(names).join(", ")
            ),
        ));
    }
    for (old, (new, hashes)) in moves.iter().filter(|(old, (new, _))| *old != new) {
        updated.text = replace_version(&updated.text, old, new, hashes)?;
    }

    let (after, mut hashes, mut stale, mut reached) = (
        survey(request, &updated.text)?,
        BTreeMap::new(),
        BTreeMap::new(),
        BTreeSet::new(),
    );
    for (key, old, new) in before
        .iter()
        .filter_map(|(key, old)| Some((key, old, after.get(key)?)))
    {
        let found = match (release, &new.origin) {
            (Release::Manifest(manifest), Origin::Urls(_))
                if manifest.component_of(new).is_some() =>
            {
                let artifact = manifest.artifact_of(new);
                reached.extend(artifact.map(|artifact| &artifact.relative_path));
                artifact
                    .map(|artifact| artifact.sha256.clone())
                    .ok_or_else(|| {
                        format!(
                            "the manifest has no {}",
                            file_name(url(new).unwrap_or_default())
                        )
                    })
            }
            (Release::File(_, location, digest), _)
                if url(new).is_some_and(|url| file_name(url) == file_name(location)) =>
            {
                Ok(digest.to_owned())
            }
            (Release::File(identity, _, digest), Origin::Wheel { .. })
                if before.values().all(|other| sha256(other) == sha256(old))
                    && identity.version != *"" =>
            {
                Ok(digest.to_owned())
            }
            _ if new.origin == old.origin => continue,
            (
                _,
                Origin::Wheel {
                    project,
                    version,
                    python,
                },
            ) => look_up(project, version, key.0, python).map(|(_, digest)| digest),
            _ => Err(format!(
                "the hash of {} is not known; update the recipe from its manifest too",
                file_name(url(new).unwrap_or_default())
            )),
        };
        let old = sha256(old).unwrap_or_default();
        match found {
            Ok(digest) if *hashes.entry(old).or_insert(digest.clone()) != digest => {
                return Err(Error::input(
                    format!("{recipe}: the hash {old} stands for several files"),
                    "name the recipe's variants with -m FILE, or give each file its own `sha256` line",
                ));
            }
            Ok(_) => {}
            Err(cause) => drop(stale.entry(old).or_insert(cause)),
        }
    }
    let any_hash = Regex::new("[0-9a-fA-F]{64}").map_err(std::io::Error::other)?;
    updated.text = any_hash
        .replace_all(&updated.text, |found: &Captures| {
            hashes
                .get(found[0].to_lowercase().as_str())
                .cloned()
                .unwrap_or(found[0].to_owned())
        })
        .into_owned();
    for (old, cause) in stale
        .into_iter()
        .filter(|(old, _)| !hashes.contains_key(old))
    {
        let line = original
            .lines()
            .position(|line| line.to_lowercase().contains(old))
            .map_or(0, |index| index + 1);
        updated.notes.insert(format!(
            "{recipe}:{line}: this hash is left as it was, and that build will fail: {cause}"
        ));
    }
    if let Release::Manifest(manifest) = release {
        let offered = after
            .values()
            .filter_map(|source| manifest.component_of(source))
            .flat_map(|component| &component.artifacts);
        updated.notes.extend(
            offered
                .filter(|artifact| !reached.contains(&artifact.relative_path))
                .map(|artifact| {
                    format!(
                        "the recipe has no source for {}",
                        file_name(&artifact.relative_path)
                    )
                }),
        );
    }
    Ok(updated)
}
