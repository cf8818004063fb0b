//! What the test of a stack showed. A failure is an error instead.

use rattler_conda_types::RepoDataRecord;
use repack_audit::Finding;

#[derive(Debug, Default)]
pub struct TestedTogether {
    /// All that was installed.
    pub environment: Vec<RepoDataRecord>,
    /// Why nothing could be imported or loaded here, if that is so.
    pub obstacle: Option<String>,
    pub modules: Tally,
    pub libraries: Tally,
    /// The modules and libraries that were skipped, and the optional ones that fail.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    pub passed: usize,
    pub all: usize,
}
