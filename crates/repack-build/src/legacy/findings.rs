//! What a recipe's settings make of the findings.

use repack_audit::{Finding, Lint, Severity};
use repack_package::AllowedLint;
use repack_recipe::{Binaries, Globs};

use crate::legacy::error::{Error, Result};

pub(crate) fn allowances(settings: &Binaries) -> Vec<AllowedLint> {
    settings
        .allowances
        .iter()
        .cloned()
        .map(|allowed| AllowedLint {
            lint: allowed.lint,
            path: allowed.path,
            reason: allowed.reason,
        })
        .collect()
}

/// The recipe's reason for allowing `lint` at `path`.
pub(crate) fn reason_for<'a>(
    allowed: &'a [AllowedLint],
    lint: Lint,
    path: &str,
) -> Option<&'a str> {
    let covers = |entry: &&AllowedLint| {
        entry.lint == lint.name()
            && Globs::flat(std::slice::from_ref(&entry.path))
                .is_ok_and(|pattern| pattern.matches(path))
    };
    allowed
        .iter()
        .find(covers)
        .map(|entry| entry.reason.as_str())
}

/// Drops what is allowed or whitelisted, and applies `error_overlinking` and `error_overdepending`.
pub(crate) fn judge(
    findings: impl IntoIterator<Item = Finding>,
    settings: &Binaries,
) -> Vec<Finding> {
    let allowed = allowances(settings);
    let verdict = |finding: Finding| {
        let is_linking = matches!(
            finding.lint,
            Lint::MissingLibrary | Lint::Overlinking | Lint::UnreachableLibrary
        );
        // Feedstocks spell one library as `libx.so.1`, `*/libx.so.1`, `$RPATH/libx.so.1` or `/lib64/libx.so.1`.
        let spellings =
            ["", "$RPATH/", "/lib64/", "lib/"].map(|folder| format!("{folder}{}", finding.about));
        let is_whitelisted = settings.unchecked.matches(&finding.path)
            || spellings
                .iter()
                .any(|name| settings.allowed_missing.matches(name));
        match (finding.lint, settings.error_overlinking) {
            (lint, _)
                if (is_linking && is_whitelisted)
                    || reason_for(&allowed, lint, &finding.path).is_some() =>
            {
                None
            }
            (Lint::UnsafeSearchPath, _)
                if settings.allowed_search_paths.matches(&finding.about) =>
            {
                None
            }
            _ if finding.severity == Severity::Skipped => Some(finding),
            (_, Some(fails)) if is_linking => Some(finding.rated(if fails {
                Severity::Error
            } else {
                Severity::Warning
            })),
            (Lint::UnusedDependency, _) if settings.error_overdepending => {
                Some(finding.rated(Severity::Error))
            }
            _ => Some(finding),
        }
    };
    findings.into_iter().filter_map(verdict).collect()
}

/// Gives the findings back unless one of them is an error.
pub(crate) fn passing(name: &str, findings: Vec<Finding>) -> Result<Vec<Finding>> {
    if findings
        .iter()
        .any(|finding| finding.severity == Severity::Error)
    {
        Err(Error::Findings {
            name: name.to_owned(),
            findings,
        })
    } else {
        Ok(findings)
    }
}
