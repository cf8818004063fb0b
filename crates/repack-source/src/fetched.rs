//! What fetching gives, and what it reports on the way.

use std::path::PathBuf;

/// Told the bytes done so far and, if known, the total.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Sync);

/// A file whose digests have been checked.
#[derive(Debug, Clone)]
pub struct Fetched {
    /// It must not be changed.
    pub path: PathBuf,
    /// Its own name, whose suffix tells its format.
    pub name: String,
    /// What its server called it, if that said so.
    pub offered_name: Option<String>,
    /// In lower-case hexadecimal.
    pub sha256: String,
    /// What the user should know about where it came from.
    pub warnings: Vec<String>,
}
