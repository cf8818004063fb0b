//! `PackedOutput ► PackedOutput`: giving slim packages names of their own.
//!
//! Only its files show whether an output has GPU code. So a job is solved, staged and packed under its ordinary
//! names, and then the packages that differ from the ordinary ones are written again under slim names.

mod build_string;
mod dependencies;
mod exact_pin;
mod in_channel;
mod labeller;
mod labels;
mod relabel;

pub use build_string::{is_slim_build, slim_spec};
pub(crate) use build_string::{refuse_long_build_strings, slim_build_string};
pub(crate) use dependencies::pins_for_other_gpus;
pub use in_channel::published_file;
pub(crate) use in_channel::slim_file;
pub(crate) use labeller::Labeller;
pub use labeller::expected_slim_builds;
