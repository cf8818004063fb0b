//! A wheel's requirements, for a recipe that packages just that wheel.

use pep440_rs::{Operator, VersionSpecifier};
use pep508_rs::VersionOrUrl;
use rattler_conda_types::Subdir;

use crate::metadata::Metadata;
use crate::target::{PLATFORMS, PythonRelease};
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
///
/// For a platform whose markers are not known, those that hold on any.
pub fn required_by(metadata: &str, platform: Subdir) -> Result<Vec<Required>, String> {
    if !metadata.contains("Requires-Dist") {
        return Ok(Vec::new());
    }
    let known = PLATFORMS.iter().find(|known| known.subdir == platform);
    // A native library's markers do not ask about Python.
    let markers = known.map(|known| known.markers(PythonRelease { minor: 12 }, 0));
    let requirements = Metadata::parse(metadata, "")?.requires.into_iter();
    let applying = requirements.filter(|requirement| {
        requirement
            .marker
            .evaluate_optional_environment(markers.as_ref(), &[])
    });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_are_read_for_every_platform() {
        let metadata = "Requires-Dist: all\n\
            Requires-Dist: power; platform_machine == 'ppc64le'\n\
            Requires-Dist: windows; sys_platform == 'win32'\n\
            Requires-Dist: optional; extra == 'more'\n";
        for (platform, expected) in [
            (Subdir::Linux64, "all"),
            (Subdir::LinuxPpc64le, "all power"),
            (Subdir::Win64, "all windows"),
            (Subdir::LinuxS390X, "all power windows"),
        ] {
            let required = required_by(metadata, platform).unwrap();
            let projects = Vec::from_iter(required.into_iter().map(|required| required.project));
            assert_eq!(projects.join(" "), expected, "{platform}");
        }
    }
}
