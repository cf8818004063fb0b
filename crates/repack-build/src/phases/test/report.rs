//! What the tests of a package showed. A failure is an error instead.

use repack_audit::Finding;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Verdict {
    /// There was nothing to test.
    #[default]
    Nothing,
    /// Everything ran and passed.
    Passed,
    /// Some or all of it could not run, for this reason.
    Skipped(String),
}

#[derive(Debug, Clone, Default)]
pub struct Tested {
    /// The package's own tests.
    pub scripts: Verdict,
    /// The number of shared libraries that loaded by each of their names.
    pub loaded: usize,
    /// The number of shared libraries.
    pub libraries: usize,
    /// The libraries that were skipped, that fail through a link, or that load only with help.
    pub findings: Vec<Finding>,
}
