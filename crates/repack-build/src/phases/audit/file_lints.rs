//! The lints that need only the recipe and what the scan found.

use std::collections::BTreeMap;
use std::path::Path;

use rattler_conda_types::package::FileMode;
use repack_audit::{Finding, Lint, Severity};
use repack_package::Content;
use repack_package::Replace;
use repack_recipe::Output;

use crate::manifest::Manifest;
use crate::noarch_python::packaged_path;
use crate::secrets::{ScriptVariable, Secrecy, is_about_secret};

/// What the recipe wants done with the build prefix in a file. As in conda-build, `path` is its name in the package.
pub(crate) fn replacement(output: &Output, path: &str) -> Replace {
    let rules = &output.placeholders;
    if rules.ignore.matches(path) {
        Replace::Never
    } else if rules.text.matches(path) {
        Replace::As(FileMode::Text)
    } else if rules.binary.matches(path) {
        Replace::As(FileMode::Binary)
    } else if path.ends_with(".pyc") {
        // Its strings have lengths, which a replacement would leave wrong, and Python corrects the path itself.
        Replace::Never
    } else if rules.all_binaries && !output.subdir.is_windows() {
        Replace::Always
    } else {
        Replace::InText
    }
}

/// The files in which installers will replace `build_prefix`, each with that prefix.
pub(super) fn placeholders(
    output: &Output,
    manifest: &Manifest,
    build_prefix: &Path,
) -> BTreeMap<String, String> {
    let mut placeholders = BTreeMap::new();
    for (path, scan) in manifest.scans() {
        if replacement(output, &packaged_path(output, path))
            .mode(&scan.found)
            .is_some()
        {
            placeholders.insert(path.clone(), build_prefix.display().to_string());
        }
    }
    placeholders
}

pub(super) fn check(
    output: &Output,
    manifest: &Manifest,
    secrets: &[ScriptVariable],
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let has_licence =
        !output.about.license_files.is_empty() && output.about.fields.contains_key("license");
    if !has_licence && !manifest.entries.is_empty() {
        findings.push(Lint::MissingLicense.at(
            &output.step.name,
            "names no licence, or ships no licence file",
        ));
    }
    for (path, scan) in manifest.scans() {
        let found = &scan.found;
        if found.build_path {
            findings.push(Lint::BuildPath.at(
                path,
                "holds the path of the work folder or the build environment",
            ));
        }
        let packaged = packaged_path(output, path);
        if found.prefix && found.nul && replacement(output, &packaged) == Replace::InText {
            let mut message = "is a binary that holds the build prefix".to_owned();
            if packaged != *path {
                message += &format!("; patterns know it as {packaged}");
            }
            findings.push(Lint::PrefixInBinary.at(path, message));
        }
        for secret in secrets
            .iter()
            .filter(|secret| found.secrets.contains(&secret.name))
        {
            findings.push(secret_finding(secret, path, "holds"));
        }
    }
    for (path, entry) in &manifest.entries {
        for secret in secrets {
            if path.contains(&secret.value) {
                let masked = path.replace(&secret.value, "***");
                findings.push(secret_finding(secret, &masked, "is named with"));
            } else if let Content::Link(target) = &entry.content
                && target.to_string_lossy().contains(&secret.value)
            {
                findings.push(secret_finding(secret, path, "links to a name with"));
            }
        }
    }
    findings
}

fn secret_finding(secret: &ScriptVariable, path: &str, relation: &str) -> Finding {
    let finding = Lint::SecretInFile.at(path, format!("{relation} the value of {}", secret.name));
    if secret.secrecy == Secrecy::Declared || !is_about_secret(&secret.name) {
        finding
    } else {
        finding.rated(Severity::Warning)
    }
}
