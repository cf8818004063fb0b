//! From a choice of wheels to the plans of their packages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pep508_rs::PackageName;
use repack_audit::{Finding, Lint};
use repack_build::{Environments, Services, Task};
use repack_recipe::Plan;
use repack_wheels::{Choice, Graph, Indexes, Lock, LockedWheel};

use crate::cuda_major::cuda_majors;
use crate::error::{Result, refused};
use crate::fates::Fates;
use crate::plan::Planner;
use crate::project::{self, Projects};
use crate::reach::Reach;
use crate::shared_files::{Overwritten, overwritten};
use crate::upstream::Upstream;

pub struct ImportRequest<'a> {
    pub choice: Choice,
    pub indexes: &'a Indexes,
    /// The lints that the user accepts.
    pub allowed: &'a [String],
    /// The modules that the test is not to import.
    pub skipped_modules: &'a [String],
}

/// Every decision of an import. No wheel need have been downloaded for it.
pub struct Import {
    /// One for each converted project, in the order of their names.
    pub plans: Vec<Plan>,
    /// About files that two wheels have.
    pub findings: Vec<Finding>,
    pub(crate) choice: Choice,
    pub(crate) projects: Projects,
    pub(crate) fates: Fates,
}

/// What becomes of one project.
pub struct Row {
    pub project: String,
    pub version: String,
    pub wheel_bytes: u64,
    pub unpacked_bytes: u64,
    pub fate: Fate,
}

pub enum Fate {
    Converted {
        /// The package's path in a channel.
        key: String,
    },
    FromChannels {
        name: String,
        version: String,
    },
    /// Only packages of the channels need it, and they bring what they need.
    LeftToChannels,
}

impl Import {
    /// `environments` must not read the channel that receives the packages.
    pub fn plan(
        request: ImportRequest,
        services: &Services,
        environments: &Environments,
        task: &Task,
    ) -> Result<Self> {
        let ImportRequest {
            mut choice,
            indexes,
            allowed,
            skipped_modules,
        } = request;
        let target = choice.target;
        let projects = project::read_all(&choice, indexes, services, task)?;
        let graph = Graph {
            metadata: projects
                .iter()
                .map(|(name, project)| (name, &project.metadata))
                .collect(),
        };
        if choice.named.is_empty() {
            choice.named = graph.infer_named(&target.markers());
        }
        for (name, extras) in &mut choice.named {
            // pip has warned of the others.
            let provided = projects.get(name).map(|project| &project.metadata.extras);
            extras.retain(|extra| provided.is_some_and(|provided| provided.contains(extra)));
        }
        check_complete(&choice, &projects, &graph)?;

        let phase = task.begin("compare", "the projects with the channels' packages");
        let upstream = Upstream {
            environments,
            target,
            task,
        };
        let fates = Fates::decide(&choice, &projects, &graph, &upstream)?;
        drop(phase);
        task.warn_of(&displacements(&choice, &fates));
        let overwritten = overwritten(&choice, &projects, &graph);
        let planner = Planner {
            overwritten: &overwritten,
            cuda_majors: cuda_majors(&projects),
            target,
            projects: &projects,
            fates: &fates,
            allowed,
            skipped_modules,
        };
        let mut plans = Vec::new();
        for name in fates.converted.keys() {
            let extras = choice.named.get(name).cloned().unwrap_or_default();
            let reach = Reach::of(&projects[name], &extras, &graph, target);
            let is_named = choice.named.contains_key(name);
            plans.push(planner.plan(&projects[name], &reach, extras.len(), is_named));
        }
        let is_allowed = allowed.iter().any(|lint| lint == Lint::SharedFile.name());
        let findings = overwritten
            .iter()
            .filter(|_| !is_allowed)
            .map(Overwritten::finding)
            .collect();
        Ok(Self {
            findings,
            plans,
            choice,
            projects,
            fates,
        })
    }

    /// The names of the packages that the user asked for.
    pub fn named_packages(&self) -> Vec<&str> {
        let converted = self
            .choice
            .named
            .keys()
            .map(|name| &self.fates.converted[name]);
        converted.map(|converted| converted.name.as_str()).collect()
    }

    /// Into `folder`. Gives the file's path.
    pub fn write_lock_file(&self, folder: &Path) -> Result<PathBuf, repack_wheels::Error> {
        let wheels = self.projects.values().map(|project| LockedWheel {
            wheel: &project.wheel,
            sha256: &project.sha256,
            size: project.listing.size,
            is_converted: self.fates.converted.contains_key(project.name()),
        });
        Lock::write(&self.choice, &Vec::from_iter(wheels), folder)
    }

    pub fn rows(&self) -> Vec<Row> {
        let plans: BTreeMap<_, _> = self.fates.converted.keys().zip(&self.plans).collect();
        let fate = |name: &PackageName| match (plans.get(name), self.fates.from_channels.get(name))
        {
            (Some(plan), _) => Fate::Converted {
                key: plan.outputs[0].unsolved_file_name() + ".conda",
            },
            (None, Some(equivalent)) => Fate::FromChannels {
                name: equivalent.name.clone(),
                version: equivalent.version.to_string(),
            },
            (None, None) => Fate::LeftToChannels,
        };
        let row = |(name, project): (&PackageName, &project::Project)| Row {
            project: name.to_string(),
            version: project.version().to_string(),
            wheel_bytes: project.listing.size,
            unpacked_bytes: project.listing.unpacked_size,
            fate: fate(name),
        };
        self.projects.iter().map(row).collect()
    }
}

/// What an environment with the named packages can no longer have from the channels.
fn displacements(choice: &Choice, fates: &Fates) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut hiding = Vec::new();
    for (project, converted) in &fates.converted {
        if converted.hides_namesake {
            hiding.push(converted.name.as_str());
        }
        if choice.named.contains_key(project) && !converted.rivals.is_empty() {
            warnings.push(format!(
                "{project} has the same files as the channels' {}, so it keeps that out, with all that needs it",
                converted.rivals.join(" and ")
            ));
        }
    }
    if !hiding.is_empty() {
        warnings.push(format!(
            "wherever this channel comes first, it will hide the channels' own {}",
            hiding.join(", ")
        ));
    }
    warnings
}

/// A lock file may lack a project, and an index's copy of the metadata may differ from the wheel's.
fn check_complete(choice: &Choice, projects: &Projects, graph: &Graph) -> Result<()> {
    let target = choice.target;
    let no_wheel = |name: &PackageName, who: &str| {
        refused(
            format!("{name} has no wheel for {target}, and {who}"),
            "build one with `pip wheel` and lock that, or import from the requirements; repack runs no setup.py",
        )
    };
    for (name, project) in projects {
        let pythons = &project.metadata.requires_python;
        if !pythons.contains(&target.python_version()) {
            return Err(refused(
                format!("{name} {} needs Python {pythons}", project.version()),
                "change --python, or take another release",
            ));
        }
        let extras = choice.named.get(name).cloned().unwrap_or_default();
        for (needed, specifiers) in graph.needs(name, &extras, &target.markers()) {
            let Some(chosen) = projects.get(&needed) else {
                return Err(no_wheel(&needed, &format!("{name} needs it")));
            };
            if let Some(unmet) = specifiers
                .iter()
                .find(|specifier| !specifier.contains(chosen.version()))
            {
                let cause = format!(
                    "{name} needs {needed}{unmet}, but {} is locked",
                    chosen.version()
                );
                return Err(refused(cause, "write the lock file again"));
            }
        }
    }
    let mut listed = choice.without_wheel.iter().chain(choice.named.keys());
    match listed.find(|name| !projects.contains_key(name)) {
        Some(name) => Err(no_wheel(name, "the lock file lists it")),
        None if projects.is_empty() => Err(refused(
            format!("the lock file has nothing for {target}"),
            "see its markers",
        )),
        None => Ok(()),
    }
}
