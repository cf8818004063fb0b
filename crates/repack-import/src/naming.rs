//! The names of the converted wheels' packages, and what each keeps out of an environment.

use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::PackageName;
use repack_build::parallel;
use repack_channel::COMES_WITH_PYTHON;
use repack_recipe::{check_name, check_version};
use repack_wheels::{Choice, conda_version};

use crate::error::{Error, Result, refused};
use crate::output_channel::OutputChannel;
use crate::project::{Project, Projects};
use crate::providers::Providers;
use crate::rivals::{EarlierWheels, Namesake, RelatedPackages};
use crate::upstream::{LOOK_UPS_AT_ONCE, Upstream, name_of};

/// Ends the name of a package that would otherwise hide one of the channels'.
const SUFFIX: &str = "-pypi";

pub(crate) type Namings = BTreeMap<PackageName, Naming>;

#[derive(Debug)]
pub(crate) struct Naming {
    pub name: String,
    pub namesake: Namesake,
    /// The packages that have some of its files.
    rivals: BTreeSet<String>,
    /// The rivals, and what an import may call their own wheels.
    kept_out: BTreeSet<String>,
}

pub(crate) fn name_all(
    choice: &Choice,
    projects: &Projects,
    providers: &Providers,
    channel: &OutputChannel,
    upstream: &Upstream,
) -> Result<Namings> {
    let earlier = EarlierWheels::read(channel, upstream)?;
    let converted = projects
        .values()
        .filter(|project| providers[project.name()].package.is_none());
    let name = |project: &Project| {
        let own_name = project.name().as_ref();
        // Once the channel hides the namesake, a second package of the same wheel would gain nothing.
        let may_hide = choice.named.contains_key(project.name())
            || COMES_WITH_PYTHON.contains(&own_name)
            || channel.wheels().any(|entry| entry.name() == own_name);
        let mut naming = Naming::new(own_name, may_hide, RelatedPackages::of(project, upstream)?);
        naming.check(project)?;
        let wheels = earlier.rivals_of(project, &naming.name);
        naming.rivals.extend(wheels.clone());
        naming.kept_out.extend(wheels);
        Ok::<_, Error>((project.name().clone(), naming))
    };
    let mut namings = Namings::from_iter(parallel::map(
        Vec::from_iter(converted),
        LOOK_UPS_AT_ONCE,
        name,
    )?);

    // pip installs them all together, whatever files they share.
    let packages = providers.values().flat_map(|provider| &provider.package);
    let mut members = BTreeSet::from_iter(packages.map(|package| name_of(package).to_owned()));
    members.extend(namings.values().map(|naming| naming.name.clone()));
    for naming in namings.values_mut() {
        naming.rivals.retain(|name| !members.contains(name));
        naming.kept_out.retain(|name| !members.contains(name));
    }
    Ok(namings)
}

impl Naming {
    fn new(project: &str, may_hide: bool, related: RelatedPackages) -> Self {
        let RelatedPackages { namesake, rivals } = related;
        let name = match namesake {
            Namesake::None => project.to_owned(),
            Namesake::SameProject if may_hide => project.to_owned(),
            _ => format!("{project}{SUFFIX}"),
        };
        let mut kept_out = rivals.clone();
        kept_out.extend((namesake == Namesake::SameProject).then(|| project.to_owned()));
        kept_out.extend(Vec::from_iter(
            kept_out.iter().map(|rival| format!("{rival}{SUFFIX}")),
        ));
        Self {
            name,
            namesake,
            rivals,
            kept_out,
        }
    }

    fn check(&self, project: &Project) -> Result<()> {
        let version = conda_version(project.version());
        check_name(&self.name)
            .and(check_version(&version))
            .map_err(|rule| {
                refused(
                    format!(
                        "{} {version} cannot be a conda package's name and version",
                        self.name
                    ),
                    rule,
                )
            })
    }

    pub fn hides_namesake(&self) -> bool {
        self.namesake == Namesake::SameProject && !self.name.ends_with(SUFFIX)
    }

    pub fn constraints(&self) -> Vec<String> {
        self.kept_out
            .iter()
            .map(|name| format!("{name} <0a0"))
            .collect()
    }
}

/// What those who install the named projects by their own names must know.
pub(crate) fn warnings(choice: &Choice, namings: &Namings) -> Vec<String> {
    let mut warnings = Vec::new();
    for (project, naming) in namings
        .iter()
        .filter(|(project, _)| choice.named.contains_key(project))
    {
        if naming.namesake == Namesake::Unrelated {
            warnings.push(format!(
                "the channels' {project} is other software, so this project's package is {}",
                naming.name
            ));
        }
        if !naming.rivals.is_empty() {
            warnings.push(format!(
                "{project} has the same files as the channels' {}, so it keeps that out, with all that needs it",
                Vec::from_iter(naming.rivals.iter().map(String::as_str)).join(" and ")
            ));
        }
    }
    let hiding = namings.values().filter(|naming| naming.hides_namesake());
    let hiding = Vec::from_iter(hiding.map(|naming| naming.name.as_str()));
    if !hiding.is_empty() {
        warnings.push(format!(
            "wherever this channel comes first, it will hide the channels' own {}",
            hiding.join(", ")
        ));
    }
    warnings
}
