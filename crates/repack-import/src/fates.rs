//! Which projects are converted and under what names, and which come from the channels.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::PackageName;
use rattler_conda_types::package::BuildString;
use rattler_conda_types::{PackageRecord, RepoDataRecord};
use repack_build::parallel;
use repack_recipe::{check_name, check_version};
use repack_wheels::{Choice, Graph, Needs, conda_spec, conda_version};

use crate::error::{Error, Result, refused};
use crate::project::{Project, Projects};
use crate::upstream::{Equivalent, Neighbours, Upstream};

/// Ends the name of a dependency that the channels have a namesake of.
const SUFFIX: &str = "-pypi";
/// conda and mamba install these with Python, so keeping conda-forge's out would keep Python out.
const COMES_WITH_PYTHON: [&str; 3] = ["pip", "setuptools", "wheel"];
const LOOK_UPS_AT_ONCE: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Fates {
    pub converted: BTreeMap<PackageName, Converted>,
    pub from_channels: BTreeMap<PackageName, Equivalent>,
}

#[derive(Debug)]
pub(crate) struct Converted {
    /// Its package's.
    pub name: String,
    pub hides_namesake: bool,
    /// The channels' packages of other names that have some of its files.
    pub rivals: Vec<String>,
    /// Each keeps a rival out.
    pub constraints: Vec<String>,
    pub needs: Needs,
}

impl Fates {
    /// Converting a project may rule out a package that was to stand for another, so this goes in rounds.
    pub fn decide(
        choice: &Choice,
        projects: &Projects,
        graph: &Graph,
        upstream: &Upstream,
    ) -> Result<Self> {
        let mut fates = Self::default();
        let mut to_convert: BTreeSet<_> = choice.named.keys().cloned().collect();
        while !to_convert.is_empty() {
            let convert = |name: PackageName| {
                let is_named = choice.named.contains_key(&name);
                let needs = needs_of(&name, choice, graph);
                let neighbours = upstream.neighbours(&projects[&name])?;
                let converted = Converted::new(name.as_ref(), is_named, neighbours, needs);
                Ok::<_, Error>((name, converted))
            };
            fates
                .converted
                .extend(parallel::map(to_convert, LOOK_UPS_AT_ONCE, convert)?);
            to_convert = fates.find_equivalents(choice, projects, upstream)?;
        }
        Ok(fates)
    }

    /// Looks for all that the converted projects need, and gives what it does not find.
    fn find_equivalents(
        &mut self,
        choice: &Choice,
        projects: &Projects,
        upstream: &Upstream,
    ) -> Result<BTreeSet<PackageName>> {
        let mut wanted = Needs::new();
        let mut specs = vec![choice.target.python_spec()];
        let mut own = Vec::new();
        for (name, converted) in &self.converted {
            for (needed, specifiers) in &converted.needs {
                wanted
                    .entry(needed.clone())
                    .or_default()
                    .extend(specifiers.clone());
            }
            specs.push(converted.name.clone());
            own.push(converted.stand_in(&projects[name])?);
        }
        wanted.retain(|name, _| !self.converted.contains_key(name));

        self.from_channels.clear();
        let mut not_found = BTreeSet::new();
        for (name, specifiers) in wanted {
            let must_convert = choice.converted.contains(&name)
                || (choice.is_self_contained && !COMES_WITH_PYTHON.contains(&name.as_ref()));
            if !must_convert
                && let Some(found) =
                    upstream.equivalent(&projects[&name], &specifiers, &specs, &own)?
            {
                specs.push(conda_spec(&found.name, &specifiers, None));
                self.from_channels.insert(name, found);
            } else {
                not_found.insert(name);
            }
        }
        Ok(not_found)
    }
}

/// A named project also carries the user's constraints on all that it leads to, or a client would not know of them.
fn needs_of(project: &PackageName, choice: &Choice, graph: &Graph) -> Needs {
    let markers = choice.target.markers();
    let Some(extras) = choice.named.get(project) else {
        return graph.needs(project, &BTreeSet::new(), &markers);
    };
    let mut needs = graph.needs(project, extras, &markers);
    let itself = [(project.clone(), extras.clone())].into();
    for reached in graph.reached_from(&itself, &markers) {
        if let Some(specifiers) = choice.constraints.get(&reached)
            && reached != *project
        {
            needs.entry(reached).or_default().extend(specifiers.clone());
        }
    }
    needs
}

impl Converted {
    fn new(project: &str, is_named: bool, neighbours: Neighbours, needs: Needs) -> Self {
        let keeps_name =
            is_named || !neighbours.has_namesake || COMES_WITH_PYTHON.contains(&project);
        let name = if keeps_name {
            project.to_owned()
        } else {
            format!("{project}{SUFFIX}")
        };
        let mut rivals = neighbours.rivals;
        let others = Vec::from_iter(rivals.iter().filter(|rival| *rival != project).cloned());
        if neighbours.has_namesake && keeps_name {
            rivals.insert(project.to_owned());
        }
        // Another import may have converted the rival's own wheel.
        rivals.extend(Vec::from_iter(
            rivals.iter().map(|rival| format!("{rival}{SUFFIX}")),
        ));
        rivals.remove(&name);
        Self {
            name,
            hides_namesake: keeps_name && neighbours.has_namesake,
            rivals: others,
            constraints: rivals.iter().map(|rival| format!("{rival} <0a0")).collect(),
            needs,
        }
    }

    /// Its name, version and constraints, for solves before its dependencies have names.
    fn stand_in(&self, project: &Project) -> Result<RepoDataRecord> {
        let version = conda_version(project.version());
        let unfit = |rule: &dyn std::fmt::Display| {
            refused(
                format!(
                    "{} {version} cannot be a conda package's name and version",
                    self.name
                ),
                rule,
            )
        };
        check_name(&self.name)
            .and(check_version(&version))
            .map_err(|rule| unfit(&rule))?;
        let mut package_record = PackageRecord::new(
            self.name.parse().map_err(|error| unfit(&error))?,
            version
                .parse::<rattler_conda_types::Version>()
                .map_err(|error| unfit(&error))?,
            BuildString::new_unchecked("0"),
        );
        package_record.constrains = self.constraints.clone();
        let file = format!("{}-{version}-0.conda", self.name);
        Ok(RepoDataRecord {
            package_record,
            identifier: file.parse().map_err(|error| unfit(&error))?,
            url: format!("file:///{file}")
                .parse()
                .map_err(|error| unfit(&error))?,
            channel: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_project_hides_its_namesake() {
        for (project, is_named, has_namesake, name, kept_out) in [
            ("a", false, false, "a", "rival rival-pypi"),
            ("a", false, true, "a-pypi", "rival rival-pypi"),
            ("a", true, true, "a", "a-pypi rival rival-pypi"),
            (
                "setuptools",
                false,
                true,
                "setuptools",
                "rival rival-pypi setuptools-pypi",
            ),
        ] {
            let neighbours = Neighbours {
                has_namesake,
                rivals: ["rival".to_owned()].into(),
            };
            let converted = Converted::new(project, is_named, neighbours, Needs::new());
            assert_eq!(converted.name, name);
            assert_eq!(
                converted.constraints.join(" ").replace(" <0a0", ""),
                kept_out
            );
        }
    }
}
