//! Wheels' names, tags, versions and metadata, and pip as the client of an index. Nothing here builds a package.

mod choice;
mod error;
mod indexes;
mod listing;
mod lock;
mod metadata;
mod modules;
mod needs;
mod pip;
mod pip_log;
mod required;
mod requirements;
mod resolve;
mod tags;
mod target;
mod version;

pub use choice::{Choice, ChosenWheel, Place};
pub use error::Error;
pub use indexes::{IndexOptions, Indexes};
pub use listing::{Listing, distribution_of};
pub use lock::{Lock, LockedWheel, is_lock_file};
pub use metadata::{Description, License, Metadata};
pub use modules::{is_extension_module, is_named_like_library, top_modules};
pub use needs::{Graph, Named, Needs};
pub use pip::{Offer, RetryPolicy, Wheel};
pub use required::{Required, required_by};
pub use requirements::Requirements;
pub use resolve::{Resolved, Resolver};
pub use tags::{Fit, Pythons, WheelName};
pub use target::{PLATFORMS, Platform, PythonRelease, Target};
pub use version::{conda_spec, conda_version};
