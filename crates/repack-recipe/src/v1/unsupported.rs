//! Reporting the keys of `recipe.yaml` that repack lacks. The parser keeps no positions for them.

use crate::problem::{Problem, Result};
use crate::text::TextFile;

/// A problem at the first line that has `key`.
pub(super) fn problem_at(file: &TextFile, key: &str, cause: &str) -> Problem {
    let start = format!("{key}:");
    let line = file.first_line(|line| line.trim_start_matches([' ', '-']).starts_with(&start));
    file.problem(line, format!("`{key}` {cause}"))
}

/// For a key without which the package is still right.
pub(super) fn warn_unsupported(file: &TextFile, key: &str) {
    let problem = problem_at(file, key, "is not a key that repack supports");
    file.warn(problem.remedy("remove it; docs/recipes.md lists the keys that repack reads"));
}

/// For a key without which the package would be wrong.
pub(super) fn refuse_if(is_present: bool, file: &TextFile, key: &str) -> Result<()> {
    if is_present {
        return Err(problem_at(file, key, "is not supported in this form")
            .remedy("build this recipe with rattler-build"));
    }
    Ok(())
}
