//! What the test of a job's Python projects showed. A failure is an error instead.

use repack_audit::Finding;

#[derive(Debug, Default)]
pub struct TestedTogether {
    /// Why nothing could be imported or loaded here, if that is so.
    pub obstacle: Option<String>,
    pub modules: Tally,
    pub libraries: Tally,
    /// The modules and libraries that were skipped, and the plug-ins that do not load.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    pub passed: usize,
    pub all: usize,
}
