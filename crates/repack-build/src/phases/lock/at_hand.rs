//! Putting sources where a recipe's Jinja can read them, before there is a plan to build.

use std::path::Path;

use repack_package::SourceKind;
use repack_recipe::{Origin, Plan, Source, SourcesAtHand};
use repack_wheels::RetryPolicy;

use super::repeat::Pins;
use super::sources::{SourceRequest, Sources, place_sources};
use crate::budget::Budget;
use crate::cache::Part;
use crate::dirs::BuildDirs;
use crate::error::Result;
use crate::scratch::Scratch;
use crate::services::Services;
use crate::task::Task;

/// The folder lasts as long as this does.
pub struct HeldSources {
    pub at_hand: SourcesAtHand,
    _copy: Option<(Sources, Scratch)>,
}

/// `plan` is one of a rendering's wanted sources.
pub fn bring_to_hand(
    plan: &Plan,
    services: &Services,
    budget: &Budget,
    task: &Task,
) -> Result<HeldSources> {
    let stage = &plan.stages[0];
    let mut commits = Vec::new();
    let mut copy = None;
    let folder = if let Some(folder) = readable_in_place(&stage.sources) {
        folder.to_owned()
    } else {
        let scratch = services.scratch.folder(&plan.name)?;
        let request = SourceRequest {
            plan,
            pins: Pins::default(),
            dirs: BuildDirs {
                root: scratch.path(),
                packages: scratch.path(),
            },
            retry_policy: RetryPolicy::Retry,
            unpacked_cache: &services.cache.folder(Part::UNPACKED),
            own_folders: &[&services.cache.root],
        };
        let placed = place_sources(request, &services.downloads, budget, task)?;
        let work = placed.of_stage(stage).clone();
        for source in &work.sources {
            let is_git = source.record.kind == SourceKind::Git;
            commits.push(source.record.version.clone().filter(|_| is_git));
        }
        copy = Some((placed, scratch));
        work.path
    };
    let repository = folder.join(&stage.sources[0].folder);
    Ok(HeldSources {
        at_hand: SourcesAtHand {
            sources: stage.sources.clone(),
            git_variables: services.downloads.git_variables(&repository, task)?,
            folder,
            commits,
        },
        _copy: copy,
    })
}

/// A project's own folder may be large, and needs no copy if the work folder would be just like it.
fn readable_in_place(sources: &[Source]) -> Option<&Path> {
    match sources {
        [only] if only.patches.is_empty() && only.folder.is_empty() => match &only.origin {
            Origin::Path(path) if path.is_dir() => Some(path),
            _ => None,
        },
        _ => None,
    }
}
