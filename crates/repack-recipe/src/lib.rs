//! Turns a recipe and its variant files into build plans. Uses no network and runs no script.

mod context;
mod dependency;
mod extension;
mod finalize;
mod glob;
mod hash;
mod jobs;
mod meta;
mod order;
mod pin;
mod plan;
mod problem;
mod render;
mod request;
mod script;
mod section;
mod selector;
mod spec;
mod survey;
mod text;
mod v1;
mod variant;
mod variants;
mod yaml;

pub use finalize::{Finalized, Siblings};
pub use glob::Globs;
pub use plan::{
    About, Allowance, Binaries, Checksum, FileScope, InstallRule, Job, Language, Origin, Output,
    Placeholders, Plan, Script, Source, Step, Test,
};
pub use problem::Problem;
pub use render::{Rendered, find_recipe, render};
pub use request::RenderRequest;
pub use spec::spec_name;
pub use survey::{Survey, survey};
pub use variants::VariantFilter;
