//! The second edit: the hashes of the files that the sources now name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use rattler_conda_types::Subdir;
use regex::{Captures, Regex};
use repack_audit::name_of;
use repack_recipe::{Origin, Source, Survey};

use super::release::{Release, WheelIndex, WheelQuery};
use super::source;
use crate::error::Error;

pub(crate) static SHA256: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9a-fA-F]{64}").expect("a valid pattern"));

/// What becomes of each of the recipe's hashes.
#[derive(Default)]
pub(super) struct Hashes {
    new_by_old: BTreeMap<String, String>,
    /// For an old hash, why the new one is not known.
    unknown: BTreeMap<String, String>,
}

enum NewHash {
    Found(String),
    /// With the reason.
    Unknown(String),
    /// The source names the same file as before.
    Unchanged,
}

impl Hashes {
    /// Compares the sources `before` and `after` their versions were replaced.
    pub fn find(
        recipe: &Path,
        before: &Survey,
        after: &Survey,
        release: Release,
        index: &mut WheelIndex,
    ) -> Result<Self, Error> {
        let old_hashes: BTreeSet<_> = before.values().map(source::sha256).collect();
        let is_only_file = old_hashes.len() == 1;
        let confirmed = confirmed_hashes(before, after, index);
        let mut hashes = Self::default();
        for (place, old) in before {
            let Some(new) = after.get(place) else {
                continue;
            };
            let old_hash = source::sha256(old).unwrap_or_default().to_owned();
            let has_moved = new.origin != old.origin;
            let new_hash =
                hash_in_release(new, release, has_moved, is_only_file).unwrap_or_else(|| {
                    match has_moved {
                        false if confirmed.contains(&old_hash) => NewHash::Unchanged,
                        _ => hash_elsewhere(new, has_moved, place.platform, index),
                    }
                });
            match new_hash {
                NewHash::Found(new_hash) => hashes.insert(old_hash, new_hash, recipe)?,
                NewHash::Unknown(cause) => {
                    hashes.unknown.entry(old_hash).or_insert(cause);
                }
                NewHash::Unchanged => {}
            }
        }
        Ok(hashes)
    }

    fn insert(&mut self, old: String, new: String, recipe: &Path) -> Result<(), Error> {
        if self.new_by_old.get(&old).is_some_and(|known| *known != new) {
            return Err(Error::input(
                format!(
                    "{}: the hash {old} stands for several files",
                    recipe.display()
                ),
                "name the recipe's variants with -m FILE, or give each file its own `sha256` line",
            ));
        }
        self.new_by_old.insert(old, new);
        Ok(())
    }

    pub fn apply(&self, text: &str) -> String {
        let new_hash = |found: &Captures| match self.new_by_old.get(&found[0].to_lowercase()) {
            Some(new) => new.clone(),
            None => found[0].to_owned(),
        };
        SHA256.replace_all(text, new_hash).into_owned()
    }

    /// One for each hash that is now wrong, with its line in `text`.
    pub fn stale(&self, recipe: &Path, text: &str) -> BTreeSet<String> {
        let recipe = recipe.display();
        let mut notes = BTreeSet::new();
        for (old, cause) in &self.unknown {
            if self.new_by_old.contains_key(old) {
                continue;
            }
            let index = text
                .lines()
                .position(|line| line.to_lowercase().contains(old));
            let line = index.map_or(0, |index| index + 1);
            notes.insert(format!(
                "{recipe}:{line}: this hash is left as it was, and that build will fail: {cause}"
            ));
        }
        notes
    }
}

/// `None` if the release does not cover the source.
fn hash_in_release(
    source: &Source,
    release: Release,
    has_moved: bool,
    is_only_file: bool,
) -> Option<NewHash> {
    match release {
        Release::Manifest(manifest) => {
            let component = source::component(manifest, source)?;
            Some(match source::artifact(manifest, source) {
                Some(artifact) => NewHash::Found(artifact.sha256.clone()),
                None if !has_moved && source::identity(source)?.version != component.version => {
                    NewHash::Unchanged
                }
                None => NewHash::Unknown(format!(
                    "the manifest has no {}",
                    source::file_name(source)?
                )),
            })
        }
        Release::File(identity, location, sha256) => {
            // A wheel source has no file name, so the file is known to be its own only if there is no other.
            let is_that_file = match source.origin {
                Origin::Wheel { .. } => is_only_file && !identity.version.is_empty(),
                _ => source::file_name(source) == Some(name_of(location)),
            };
            is_that_file.then(|| NewHash::Found(sha256.to_owned()))
        }
        Release::Project(_) | Release::Newest => None,
    }
}

/// The hashes of the wheels that stay at their version, where the index has that hash for one of their platforms.
fn confirmed_hashes(before: &Survey, after: &Survey, index: &mut WheelIndex) -> BTreeSet<String> {
    let mut confirmed = BTreeSet::new();
    for (place, old) in before {
        let stays = after.get(place).is_some_and(|new| new.origin == old.origin);
        if let Some(hash) = source::sha256(old).filter(|hash| stays && !confirmed.contains(*hash))
            && let Some(query) = wheel_query(old, place.platform)
            && index.find(query).is_ok_and(|wheel| wheel.sha256 == hash)
        {
            confirmed.insert(hash.to_owned());
        }
    }
    confirmed
}

fn wheel_query(source: &Source, platform: Subdir) -> Option<WheelQuery> {
    let Origin::Wheel {
        project,
        version,
        python,
        ..
    } = source.origin.clone()
    else {
        return None;
    };
    Some(WheelQuery {
        project,
        version,
        platform,
        python,
    })
}

/// For a source outside the release. It may have moved because it shares a version, or have been raised by hand.
fn hash_elsewhere(
    source: &Source,
    has_moved: bool,
    platform: Subdir,
    index: &mut WheelIndex,
) -> NewHash {
    match wheel_query(source, platform).map(|query| index.find(query)) {
        Some(Ok(wheel)) => NewHash::Found(wheel.sha256),
        // An index may have dropped an old release, whose hash is still right.
        _ if !has_moved => NewHash::Unchanged,
        Some(Err(cause)) => NewHash::Unknown(cause),
        None => {
            let file = source::file_name(source).unwrap_or_default();
            NewHash::Unknown(format!(
                "the hash of {file} is not known; update the recipe from its manifest too"
            ))
        }
    }
}
