//! Moving a recipe to a newer release by editing its text, so that comments and layout stay.
//!
//! The versions change first. The recipe is then read again for every platform and variant, and
//! each source that now names another file gets that file's hash.

mod hashes;
mod release;
mod source;
mod versions;

use std::collections::BTreeSet;

use rattler_conda_types::Version;
use repack_audit::name_of;
use repack_recipe::{RenderRequest, Source, Survey, survey};
use repack_text::read_text;

use crate::error::Error;
use crate::manifest::Manifest;
use hashes::Hashes;
pub(crate) use hashes::SHA256;
use release::WheelIndex;
pub use release::{LookUp, Release};
use versions::Moves;

/// A recipe's new text.
#[derive(Debug, Default)]
pub struct Updated {
    /// Equal to the old text if there is nothing to do.
    pub text: String,
    /// What is left for the maintainer.
    pub notes: BTreeSet<String>,
    /// The hashes that no longer fit their files, each with its line and the cause.
    pub stale: BTreeSet<String>,
}

/// The text of the request's recipe, moved to `release`.
pub fn update(
    request: &RenderRequest,
    release: Release,
    look_up: LookUp,
) -> Result<Updated, Error> {
    let original = read_text(request.recipe)?;
    let mut index = WheelIndex::new(look_up);
    let mut before = survey(request, &original)?;
    before.retain(|_, source| source::sha256(source).is_some());

    let moves = Moves::find(&before, release, &mut index)?;
    if moves.is_empty() {
        return Err(unrelated_release(request, release, &before));
    }
    let moved = moves.apply(&original);
    let after = survey(request, &moved)?;

    for (old, new) in moves.changes() {
        let has_old = |source: &Source| {
            source::identity(source).is_some_and(|identity| identity.version == old)
        };
        // Counting would not do, since another source may have moved to `old`.
        let has_moved = before
            .iter()
            .any(|(place, source)| has_old(source) && !after.get(place).is_some_and(has_old));
        if !has_moved {
            return Err(Error::input(
                format!(
                    "{}: {old} is out of date, but no line sets that very version",
                    request.recipe.display()
                ),
                format!("change it to {new} by hand, or update the recipe from its manifest"),
            ));
        }
    }

    let hashes = Hashes::find(request.recipe, &before, &after, release, &mut index)?;
    let mut notes =
        BTreeSet::from_iter(moves.changes().filter_map(|(old, new)| downgrade(old, new)));
    if let Release::Manifest(manifest) = release {
        notes.extend(unused_archives(manifest, &before, &after));
    }
    Ok(Updated {
        text: hashes.apply(&moved),
        notes,
        stale: hashes.stale(request.recipe, &original),
    })
}

/// A warning, since going back may be meant.
pub(crate) fn downgrade(old: &str, new: &str) -> Option<String> {
    let is_older = new.parse::<Version>().ok()? < old.parse().ok()?;
    is_older.then(|| format!("{new} is older than the recipe's {old}"))
}

fn unrelated_release(request: &RenderRequest, release: Release, sources: &Survey) -> Error {
    let identities = sources.values().filter_map(source::identity);
    let names: BTreeSet<_> = identities.map(|identity| identity.name).collect();
    let cause = match release {
        Release::Newest => "it has no `wheel` source, so no index tells of a newer release",
        _ => "that release has none of its sources",
    };
    Error::input(
        format!("{}: {cause}", request.recipe.display()),
        format!(
            "after the recipe, name a manifest, a wheel or an archive for one of: {}",
            Vec::from_iter(names).join(", ")
        ),
    )
}

/// A note for each archive of the recipe's components that none of its updated sources names.
fn unused_archives(manifest: &Manifest, before: &Survey, after: &Survey) -> Vec<String> {
    let mut used = BTreeSet::new();
    for source in before.keys().filter_map(|place| after.get(place)) {
        if let Some(artifact) = source::artifact(manifest, source) {
            used.insert(&artifact.relative_path);
        }
    }
    let mut notes = Vec::new();
    for component in after
        .values()
        .filter_map(|source| source::component(manifest, source))
    {
        for artifact in &component.artifacts {
            if !used.contains(&artifact.relative_path) {
                let file = name_of(&artifact.relative_path);
                notes.push(format!("the recipe has no source for {file}"));
            }
        }
    }
    notes
}
