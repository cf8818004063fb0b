//! What is particular to a package of Python code.

use rattler_conda_types::package::EntryPoint;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Python {
    /// Whether installers put its files into whichever Python an environment has: `noarch: python`, or abi3.
    pub is_version_independent: bool,
    /// The programs that call a function of the package.
    pub entry_points: Vec<EntryPoint>,
    /// For an interpreter's own package, where it looks for modules (CEP 17).
    pub site_packages_path: Option<String>,
}
