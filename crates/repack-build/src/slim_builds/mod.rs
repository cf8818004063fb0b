//! How a slim build is named, pinned and found. Several phases must know one when they see it.

mod build_string;
mod exact_pin;
mod in_channel;

pub(crate) use build_string::{
    FEATURE, build_pattern, refuse_long_build_strings, slim_build_string, slimmed_for,
};
pub use build_string::{is_slim_build, slim_spec};
pub(crate) use exact_pin::ExactPin;
pub use in_channel::published_file;
pub(crate) use in_channel::slim_file;
