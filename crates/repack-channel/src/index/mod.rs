//! Bringing every derived file up to date with the packages, rewriting only what a change touches.

mod adopt;
mod contents;
mod entries;
mod fields;
mod forms;
mod header;
mod installation;
mod listed;
mod origin;
mod own_entry;
mod pages;
mod patch;
mod patches;
mod record;
mod run;
mod sidecars;
mod snapshot;
mod state;
mod summary;
mod update;

pub(crate) use contents::parse as parse_contents;
pub use contents::{Contents, Projects, parse_projects};
pub(crate) use entries::Repodata;
pub(crate) use fields::{Fields, parse_fields};
pub use header::HeaderChanges;
pub(crate) use own_entry::{OwnEntry, check_subdir};
pub use pages::STYLE as PAGE_STYLE;
pub(crate) use pages::are_outdated as has_outdated_pages;
pub use patch::{Corrections, Patch};
pub(crate) use patches::Patches;
pub(crate) use record::Record;
pub use run::Indexed;
pub(crate) use run::run;
pub(crate) use snapshot::Snapshot;
pub(crate) use state::{KnownPackage, State};
