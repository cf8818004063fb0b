//! A spec in a policy.

use std::str::FromStr;

use rattler_conda_types::{
    MatchSpec, Matches, PackageName, PackageNameMatcher, PackageRecord, Version,
};
use repack_channel::parse_spec;
use repack_package::Project;

use crate::identity;

#[derive(Debug)]
pub(crate) struct Pattern {
    pub text: String,
    spec: MatchSpec,
    /// The project of that name, unless the name has a wildcard.
    project: Option<String>,
    /// A name with a wildcard, spelt as projects' normalized names are.
    projects: Option<PackageNameMatcher>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spec = parse_spec(text).map_err(|error| format!("`{text}` is no spec: {error}"))?;
        let is_file = text.ends_with(".conda") || text.ends_with(".tar.bz2");
        if spec.channel.is_some() || spec.url.is_some() || spec.condition.is_some() || is_file {
            return Err(format!(
                "`{text}` names a file, a channel or a condition; write NAME VERSION BUILD"
            ));
        }
        // YAML joins a line without its dash to the one above.
        let version = spec.version.as_ref().map(ToString::to_string);
        if let Some(word) =
            version.filter(|text| !text.contains(|c: char| c.is_ascii_digit() || c == '*'))
        {
            return Err(format!(
                "`{text}` has `{word}` for its version; give each spec its own item in the list"
            ));
        }
        let name = spec
            .name
            .as_exact()
            .and_then(|name| identity::by_name(name.as_normalized(), ""));
        Ok(Self {
            text: text.to_owned(),
            project: name.map(|project| project.name),
            projects: match &spec.name {
                PackageNameMatcher::Glob(glob) => {
                    glob.as_str().replace(['_', '.'], "-").parse().ok()
                }
                _ => None,
            },
            spec,
        })
    }
}

impl Pattern {
    pub fn matches(&self, record: &PackageRecord, subdir: &str) -> bool {
        self.spec.name.matches(&record.name) && self.matches_as(record, subdir, &record.version)
    }

    /// By its own name, or by one of its `projects`. So `numpy <2` also means a converted wheel called `numpy-pypi`.
    pub fn covers(&self, record: &PackageRecord, subdir: &str, projects: &[Project]) -> bool {
        self.matches(record, subdir)
            || projects
                .iter()
                .any(|project| self.matches_project(record, subdir, project))
    }

    fn matches_project(&self, record: &PackageRecord, subdir: &str, project: &Project) -> bool {
        let is_named = self.project.as_ref() == Some(&project.name)
            || self
                .projects
                .as_ref()
                .unwrap_or(&self.spec.name)
                .matches(&PackageName::new_unchecked(&project.name));
        is_named
            && self.matches_as(
                record,
                subdir,
                &project
                    .version
                    .parse()
                    .unwrap_or_else(|_| record.version.version().clone()),
            )
    }

    /// All but the name. conda puts `2.6.0+cu124` below `2.6.0`, and people who write a bound mean them alike.
    fn matches_as(&self, record: &PackageRecord, subdir: &str, version: &Version) -> bool {
        let mut record = record.clone();
        record.version = match self.text.contains('+') {
            true => version.clone().into(),
            false => version.strip_local().into_owned().into(),
        };
        let (_, rest) = self.spec.clone().into_nameless();
        rest.subdir.as_ref().is_none_or(|wanted| wanted == subdir) && rest.matches(&record)
    }
}
