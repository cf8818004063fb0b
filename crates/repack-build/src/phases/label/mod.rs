//! `PackedOutput ► PackedOutput`: giving slim packages names of their own.
//!
//! Only its files show whether an output has GPU code. So a plan is solved, staged and packed under its ordinary
//! names, and then the packages that differ from the ordinary ones are written again under slim names.

mod build_string;
mod dependencies;
mod exact_pin;
mod in_channel;
mod labels;
mod of_plan;
mod relabel;

pub use build_string::{is_slim_build, slim_spec};
pub(crate) use build_string::{refuse_long_build_strings, slim_build_string};
pub(crate) use dependencies::pins_for_other_gpus;
pub use in_channel::published_file;
pub(crate) use in_channel::slim_file;
pub(crate) use labels::{Candidate, Labels};
pub(crate) use of_plan::Labeller;
pub use of_plan::expected_slim_builds;
pub(crate) use relabel::relabel;
