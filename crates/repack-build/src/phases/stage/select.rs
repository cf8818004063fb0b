//! Choosing an output's files from what its prefix holds.

use std::collections::BTreeSet;
use std::path::Path;

use repack_audit::{Finding, Lint};
use repack_recipe::{Conventions, FileScope, Output};

use crate::error::{Error, Result};

/// Where the files of a prefix came from, before the output's own step ran.
pub(super) struct Earlier<'a> {
    pub installed: &'a BTreeSet<String>,
    /// From its stage.
    pub inherited: &'a BTreeSet<String>,
}

impl Earlier<'_> {
    fn is_of_dependency(&self, path: &str) -> bool {
        self.installed.contains(path) && !self.inherited.contains(path)
    }

    /// Whether `path` is a dependency's, and `output` does not take it.
    pub fn is_left_to_dependency(&self, output: &Output, path: &str) -> bool {
        let is_taken = output.always_include.matches(path)
            || (self.is_in_scope(output.scope, path) && output.files.matches(path));
        self.is_of_dependency(path) && !is_taken
    }

    /// Python leaves these beside whatever a script imports.
    fn is_dependencys_byte_code(&self, path: &str) -> bool {
        let Some((folder, name)) = path.rsplit_once("/__pycache__/") else {
            return false;
        };
        let module = name.split('.').next().unwrap_or(name);
        !self.installed.contains(path) && self.is_of_dependency(&format!("{folder}/{module}.py"))
    }

    fn is_in_scope(&self, scope: FileScope, path: &str) -> bool {
        match scope {
            FileScope::Own => !self.installed.contains(path) && !self.inherited.contains(path),
            FileScope::New => !self.is_of_dependency(path),
            FileScope::Prefix => true,
        }
    }
}

pub(super) struct Selection {
    pub paths: BTreeSet<String>,
    pub findings: Vec<Finding>,
}

/// Neither conda-build nor rattler-build packages these.
fn is_clutter(path: &str) -> bool {
    [".la", ".pyo", ".opt-1.pyc", ".opt-2.pyc"]
        .iter()
        .any(|suffix| path.ends_with(suffix))
        || ["CACHEDIR.TAG", "share/info/dir"].contains(&path)
        || path
            .split('/')
            .any(|part| [".git", ".DS_Store"].contains(&part))
}

pub(super) fn select(
    output: &Output,
    conventions: Conventions,
    present: BTreeSet<String>,
    earlier: &Earlier,
) -> Selection {
    let name = &output.step.name;
    let mut paths = Vec::new();
    let mut findings = Vec::new();
    let is_left_out = |path: &str| {
        path.starts_with("conda-meta/") || (conventions.tidies_files && is_clutter(path))
    };
    for path in present
        .into_iter()
        .filter(|path| !is_left_out(path) && !earlier.is_dependencys_byte_code(path))
    {
        if output.always_include.matches(&path) {
            paths.push(path);
        } else if earlier.is_in_scope(output.scope, &path) && output.files.matches(&path) {
            if earlier.is_of_dependency(&path) {
                findings.push(Lint::DependencyFile.at(
                    &path,
                    format!("belongs to a host dependency, and `files` packages it into {name}"),
                ));
            }
            paths.push(path);
        }
    }
    for pattern in output.files.unmatched(&paths) {
        findings.push(Lint::UnmatchedPattern.at(pattern, format!("matches no file for {name}")));
    }
    Selection {
        paths: paths.into_iter().collect(),
        findings,
    }
}

/// Fails on a file that no package can hold, and on the output's `package_contents` test.
pub(super) fn check_paths(output: &Output, paths: &[String], recipe: &Path) -> Result<()> {
    if let Some(path) = paths.iter().find(|path| path.starts_with("info/")) {
        let cause = format!("{path} lies in `info`, which holds a package's metadata");
        return Err(
            Error::recipe(recipe, cause).with_hint("install it elsewhere, such as share/info")
        );
    }
    let mut tests = output.test.contents.iter();
    if let Some(what) = tests.find_map(|test| test.violation(paths)) {
        let cause = format!(
            "{} contains {what}, against its `package_contents` test",
            output.step.name
        );
        return Err(Error::at(recipe, "package_contents", cause));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scope_takes_the_files_of_its_own_makers() {
        let installed = BTreeSet::from(["dependency".to_owned(), "overwritten".to_owned()]);
        let inherited = BTreeSet::from(["stage".to_owned(), "overwritten".to_owned()]);
        let earlier = Earlier {
            installed: &installed,
            inherited: &inherited,
        };
        let all = ["dependency", "overwritten", "stage", "own"];
        for (scope, expected) in [
            (FileScope::Own, &all[3..]),
            (FileScope::New, &all[1..]),
            (FileScope::Prefix, &all[..]),
        ] {
            let taken: Vec<_> = all
                .into_iter()
                .filter(|path| earlier.is_in_scope(scope, path))
                .collect();
            assert_eq!(taken, expected, "{scope:?}");
        }
    }
}
