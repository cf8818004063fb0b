//! What must hold of a package.

use super::contents_test::ContentsTest;
use super::script::Script;
use crate::dependency::Dependency;
use crate::glob::Globs;

/// An output's tests.
#[derive(Debug, Clone, Default)]
pub struct Test {
    /// Shell commands, in order.
    pub commands: Vec<String>,
    /// Python modules that must import.
    pub imports: Vec<String>,
    /// Test scripts from the recipe's folder.
    pub scripts: Vec<Script>,
    /// Files that the tests need from the recipe's folder.
    pub files: Globs,
    /// Files that the tests need from the work folder.
    pub source_files: Globs,
    pub contents: Vec<ContentsTest>,
    /// Packages that only the tests need.
    pub requires: Vec<Dependency>,
}
