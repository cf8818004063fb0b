//! A wheel's requirements, for a recipe that packages just that wheel.

use pep440_rs::{Operator, VersionSpecifier};
use pep508_rs::VersionOrUrl;
use rattler_conda_types::Subdir;

use crate::metadata::Metadata;
use crate::target::{PythonRelease, Target};
use crate::version::conda_spec;

#[derive(Debug, Clone)]
pub struct Required {
    /// Normalized.
    pub project: String,
    pub written: String,
    specifiers: Vec<VersionSpecifier>,
}

impl Required {
    /// With the same range of versions, for the package `name`.
    pub fn conda_spec(&self, name: &str) -> String {
        conda_spec(name, &self.specifiers, None)
    }

    /// What follows its `==`, if it has one.
    pub fn pin(&self) -> Option<String> {
        self.specifiers
            .iter()
            .find_map(|specifier| match specifier.operator() {
                Operator::Equal | Operator::ExactEqual => Some(specifier.version().to_string()),
                Operator::EqualStar => Some(format!("{}.*", specifier.version())),
                _ => None,
            })
    }
}

/// Those in the text of a `METADATA` that hold on `platform` without any extra.
pub fn required_by(metadata: &str, platform: Subdir) -> Result<Vec<Required>, String> {
    if !metadata.contains("Requires-Dist") {
        return Ok(Vec::new());
    }
    // No marker asks about glibc, and a native library's do not ask about Python.
    let target =
        Target::new(PythonRelease { minor: 12 }, platform, 0).map_err(|error| error.to_string())?;
    let markers = target.markers();
    let requirements = Metadata::parse(metadata, "")?.requires.into_iter();
    let applying = requirements.filter(|requirement| requirement.evaluate_markers(&markers, &[]));
    let required = applying.map(|requirement| Required {
        project: requirement.name.to_string(),
        written: requirement.to_string(),
        specifiers: match requirement.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers.to_vec(),
            _ => Vec::new(),
        },
    });
    Ok(required.collect())
}
