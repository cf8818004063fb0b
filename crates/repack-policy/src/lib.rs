//! Judging packages: by the advisories that affect them, and by a site's policy.

mod candidate;
mod file;
mod identity;
mod licenses;
mod pattern;
mod policy;
mod rule;
mod scan;

pub use candidate::{Candidate, Signature};
pub use policy::{Facts, Policy};
pub use rule::{Denial, Rule};
pub use scan::{Scan, Vulnerability};
