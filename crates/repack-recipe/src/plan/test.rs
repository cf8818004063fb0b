//! What must hold of a package.

use super::contents_test::ContentsTest;
use super::script::{Language, Script};
use super::stored_test::{StoredScript, StoredTest};
use crate::dependency::Dependency;
use crate::glob::Globs;

/// An output's tests. All but `entries` and `contents` are conda-build's, which share one environment.
#[derive(Debug, Clone, Default)]
pub struct Test {
    /// Shell commands, in order.
    pub commands: Vec<String>,
    /// Modules that must import.
    pub imports: Vec<(Language, String)>,
    /// Test scripts from the recipe's folder.
    pub scripts: Vec<Script>,
    pub files: TestFiles,
    /// Packages that only the tests need.
    pub requires: Vec<Dependency>,
    /// The tests that each get an environment of their own.
    pub entries: Vec<TestEntry>,
    pub contents: Vec<ContentsTest>,
}

/// The files that a test needs.
#[derive(Debug, Clone, Default)]
pub struct TestFiles {
    pub from_recipe: Globs,
    pub from_work: Globs,
}

#[derive(Debug, Clone, Default)]
pub struct TestEntry {
    /// Without its requirements, which may be pins.
    pub stored: StoredTest,
    pub run: Vec<Dependency>,
    pub build: Vec<Dependency>,
    pub files: TestFiles,
}

impl Test {
    pub(crate) fn dependencies(&self) -> impl Iterator<Item = &Dependency> {
        let of_entries = self
            .entries
            .iter()
            .flat_map(|entry| entry.run.iter().chain(&entry.build));
        self.requires.iter().chain(of_entries)
    }

    /// The lines of every test that a shell runs, as one script: each entry is a subshell.
    pub fn shell_commands(&self) -> Vec<&str> {
        let mut commands: Vec<_> = self.commands.iter().map(String::as_str).collect();
        for entry in &self.entries {
            if let Some(StoredScript::Detailed(script)) = &entry.stored.script
                && let (None, Some(content)) = (&script.interpreter, &script.content)
            {
                commands.push("(");
                commands.extend(content.items().iter().flat_map(|text| text.lines()));
                commands.push(")");
            }
        }
        commands
    }
}
