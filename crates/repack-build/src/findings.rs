//! What a recipe's settings make of the findings.

use repack_audit::{Finding, Lint, Severity};
use repack_package::AllowedLint;
use repack_recipe::{Allowance, Binaries, Globs};

use crate::error::{Error, Result};

/// The recipe's allowances, as a package records them.
pub(crate) fn allowances(settings: &Binaries) -> Vec<AllowedLint> {
    let record = |Allowance { lint, path, reason }| AllowedLint { lint, path, reason };
    settings.allowances.iter().cloned().map(record).collect()
}

/// The recipe's reason for allowing `lint` at `path`.
pub(crate) fn reason_for<'a>(
    allowed: &'a [AllowedLint],
    lint: Lint,
    path: &str,
) -> Option<&'a str> {
    let covers_path = |entry: &&AllowedLint| {
        Globs::flat(std::slice::from_ref(&entry.path)).is_ok_and(|pattern| pattern.matches(path))
    };
    let entry = allowed
        .iter()
        .filter(|entry| entry.lint == lint.name())
        .find(covers_path)?;
    Some(&entry.reason)
}

/// Drops what is allowed or whitelisted, and applies `error_overlinking` and `error_overdepending`.
pub(crate) fn judge(
    findings: impl IntoIterator<Item = Finding>,
    settings: &Binaries,
) -> Vec<Finding> {
    let allowed = allowances(settings);
    let mut judged = Vec::new();
    for finding in findings {
        if reason_for(&allowed, finding.lint, &finding.path).is_none()
            && !is_whitelisted(&finding, settings)
        {
            let severity = severity(&finding, settings);
            judged.push(finding.rated(severity));
        }
    }
    judged
}

fn is_about_linking(lint: Lint) -> bool {
    matches!(
        lint,
        Lint::MissingLibrary | Lint::Overlinking | Lint::UnreachableLibrary
    )
}

fn is_whitelisted(finding: &Finding, settings: &Binaries) -> bool {
    if finding.lint == Lint::UnsafeSearchPath {
        return settings.allowed_search_paths.matches(&finding.about);
    }
    // Feedstocks spell one library as `libx.so.1`, `*/libx.so.1`, `$RPATH/libx.so.1` or `/lib64/libx.so.1`.
    let spellings =
        ["", "$RPATH/", "/lib64/", "lib/"].map(|folder| format!("{folder}{}", finding.about));
    let is_listed = spellings
        .iter()
        .any(|name| settings.allowed_missing.matches(name));
    is_about_linking(finding.lint) && (is_listed || settings.unchecked.matches(&finding.path))
}

fn severity(finding: &Finding, settings: &Binaries) -> Severity {
    match settings.error_overlinking {
        _ if finding.severity == Severity::Skipped => Severity::Skipped,
        _ if settings.tolerated.contains(&finding.lint.name()) => {
            finding.severity.max(Severity::Warning)
        }
        Some(true) if is_about_linking(finding.lint) => Severity::Error,
        Some(false) if is_about_linking(finding.lint) => Severity::Warning,
        _ if finding.lint == Lint::UnusedDependency && settings.error_overdepending => {
            Severity::Error
        }
        _ => finding.severity,
    }
}

/// Adds to `depends` the bounds that mend `findings`, which then only tell of that.
pub(crate) fn add_bounds(findings: &mut [Finding], depends: &mut Vec<String>) {
    for finding in findings {
        let Some(bound) = finding.bound.clone() else {
            continue;
        };
        finding.severity = Severity::Note;
        finding.message += &format!("; repack adds `{bound}`");
        if !depends.contains(&bound) {
            depends.push(bound);
            depends.sort();
        }
    }
}

/// Gives the findings back unless one of them is an error.
pub(crate) fn passing(name: &str, findings: Vec<Finding>) -> Result<Vec<Finding>> {
    if findings
        .iter()
        .any(|finding| finding.severity == Severity::Error)
    {
        return Err(Error::Findings {
            name: name.to_owned(),
            findings,
        });
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(pattern: &str) -> Globs {
        Globs::flat(&[pattern.to_owned()]).unwrap()
    }

    fn allow(settings: &mut Binaries, lint: &str, path: &str) {
        settings.allowances.push(Allowance {
            lint: lint.into(),
            path: path.into(),
            reason: "a reason".into(),
        });
    }

    #[test]
    fn the_recipe_decides_what_becomes_of_a_finding() {
        use Severity::{Error, Skipped, Warning};
        let finding = |lint: Lint| Finding {
            about: "libx.so.1".into(),
            ..lint.at("lib/liba.so", "")
        };
        let missing = finding(Lint::MissingLibrary);
        let skipped = missing.clone().rated(Skipped);
        let overlinking = finding(Lint::Overlinking);
        let unused = finding(Lint::UnusedDependency);
        let malformed = finding(Lint::Malformed);
        let unsafe_path = finding(Lint::UnsafeSearchPath);
        type Setting = fn(&mut Binaries);
        let cases: [(&Finding, Setting, Option<Severity>); 15] = [
            (&missing, |_| {}, Some(Error)),
            (
                &missing,
                |s| s.error_overlinking = Some(false),
                Some(Warning),
            ),
            (
                &overlinking,
                |s| s.error_overlinking = Some(true),
                Some(Error),
            ),
            (
                &skipped,
                |s| s.error_overlinking = Some(true),
                Some(Skipped),
            ),
            (
                &malformed,
                |s| s.error_overlinking = Some(false),
                Some(Error),
            ),
            (&unused, |s| s.error_overdepending = true, Some(Error)),
            (
                &missing,
                |s| s.allowed_missing = patterns("*/libx.so.1"),
                None,
            ),
            (
                &missing,
                |s| s.allowed_missing = patterns("$RPATH/libx.so*"),
                None,
            ),
            (
                &missing,
                |s| s.allowed_missing = patterns("liby.so.1"),
                Some(Error),
            ),
            (&missing, |s| s.unchecked = patterns("lib/*"), None),
            (&malformed, |s| s.unchecked = patterns("lib/*"), Some(Error)),
            (
                &unsafe_path,
                |s| s.allowed_search_paths = patterns("libx*"),
                None,
            ),
            (&malformed, |s| allow(s, "malformed-binary", "lib/*"), None),
            (
                &malformed,
                |s| allow(s, "malformed-binary", "bin/*"),
                Some(Error),
            ),
            (&malformed, |s| allow(s, "load", "*"), Some(Error)),
        ];
        for (row, (finding, setting, expected)) in cases.into_iter().enumerate() {
            let mut settings = Binaries::default();
            setting(&mut settings);
            let judged = judge([finding.clone()], &settings);
            assert_eq!(
                judged.first().map(|finding| finding.severity),
                expected,
                "row {row}"
            );
        }
    }
}
