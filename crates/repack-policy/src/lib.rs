//! Judging packages: by the advisories that affect them, and by a site's policy.

mod identity;
mod scan;

pub use scan::{Scan, Vulnerability};
