//! From a choice of wheels to the plans of their packages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pep508_rs::PackageName;
use rattler_conda_types::package::BuildString;
use rattler_conda_types::{PackageName as CondaName, PackageRecord, RepoDataRecord, Version};
use repack_audit::{Finding, Lint};
use repack_build::{Environments, Services, Task};
use repack_channel::Entry;
use repack_package::Project;
use repack_recipe::{Plan, StackTest};
use repack_wheels::{Choice, Distribution, Graph, Indexes, Lock};

use crate::completeness::check_complete;
use crate::conda_part::CondaEnvironment;
use crate::cuda_major::cuda_majors;
use crate::error::Result;
use crate::hidden::needed_and_hidden;
use crate::naming::{self, Namings};
use crate::output_channel::OutputChannel;
use crate::plan::Planner;
use crate::project::{self, Projects};
use crate::providers::{self, Providers};
use crate::reading::Reader;
use crate::shared_files::{Overwritten, overwritten};
use crate::source::SourceBuilder;
use crate::stack::{Stack, choose_name};
use crate::stack_test::project_tests;
use crate::upstream::{Upstream, name_of};

pub struct ImportRequest<'a> {
    pub choice: Choice,
    pub indexes: &'a Indexes,
    pub sources: &'a SourceBuilder<'a>,
    pub conda: Option<&'a CondaEnvironment<'a>>,
    /// The folder of the channel that receives the packages.
    pub output: &'a Path,
    /// The lints that the user accepts.
    pub allowed: &'a [String],
    /// The modules that the test is not to import.
    pub skipped_modules: &'a [String],
    /// The absolute path of a Python script that must pass in the installed stack.
    pub script: Option<PathBuf>,
}

/// Every decision of an import. No wheel need have been downloaded for it.
pub struct Import {
    /// One for each converted project, in the order of their names, and then the stack's.
    pub plans: Vec<Plan>,
    pub stack: Stack,
    /// Other channels' packages that the output channel must get too, since earlier imports need them.
    pub hidden: Vec<RepoDataRecord>,
    /// About files that two wheels have.
    pub findings: Vec<Finding>,
    choice: Choice,
    projects: Projects,
    providers: Providers,
    namings: Namings,
}

/// A package of the stack, as far as it is known before it is built.
pub struct Member {
    pub entry: Entry,
    /// `None` for the stack's own package.
    pub project: Option<Project>,
    /// Or else it stays in the other channels.
    pub is_built: bool,
}

/// What becomes of one project.
pub struct Row {
    pub project: String,
    pub version: String,
    pub wheel_bytes: u64,
    pub unpacked_bytes: u64,
    pub provision: Provision,
    pub reason: String,
    /// Whether its wheel was built from source.
    pub is_built: bool,
}

pub enum Provision {
    Converted {
        /// The package's path in a channel.
        key: String,
    },
    FromChannels {
        name: String,
        version: String,
    },
}

/// With the hashes and versions that reading the projects has shown.
fn pinned(choice: &Choice, projects: &Projects, namings: &Namings) -> Choice {
    let pinned = |chosen: &Distribution| projects[chosen.project()].pinned.clone();
    Choice {
        distributions: choice.distributions.iter().filter_map(pinned).collect(),
        converted: namings.keys().cloned().collect(),
        ..choice.clone()
    }
}

impl Import {
    /// `environments` must read the output channel first, as its clients do.
    pub fn plan(
        request: ImportRequest,
        services: &Services,
        environments: &Environments,
        task: &Task,
    ) -> Result<Self> {
        let ImportRequest {
            mut choice,
            indexes,
            sources,
            conda,
            output,
            allowed,
            skipped_modules,
            script,
        } = request;
        let target = choice.target;
        let projects = Reader::new(&choice, indexes, services, task)?.read_all(sources, conda)?;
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
        let channel = OutputChannel::read(output, target.subdir())?;
        let overwritten = overwritten(&choice, &projects, &graph);
        let providers = providers::choose(&choice, &projects, &overwritten, conda, &upstream)?;
        let namings = naming::name_all(&choice, &projects, &providers, &channel, &upstream)?;
        let name = choose_name(&choice, &namings, &upstream)?;
        choice.name = Some(name.clone());
        let hidden = needed_and_hidden(&projects, &namings, &channel, &upstream)?;
        drop(phase);
        task.warn_of(&naming::warnings(&choice, &namings));
        for (project, package) in &mut choice.from_channels {
            *package = providers[project]
                .package
                .as_ref()
                .map(|record| name_of(record).to_owned());
        }
        let planner = Planner {
            choice: &choice,
            projects: &projects,
            graph: &graph,
            providers: &providers,
            namings: &namings,
            channel: &channel,
            overwritten: &overwritten,
            cuda_majors: cuda_majors(&projects),
            allowed,
        };
        let mut plans = Vec::from_iter(namings.keys().map(|name| planner.plan(&projects[name])));
        let stack = Stack::new(name, &choice, &plans, &providers, &channel);
        let test = StackTest {
            site_packages: project::python_of(target)
                .site_packages()
                .display()
                .to_string(),
            projects: project_tests(&choice, &projects, &graph, &providers, &upstream)?,
            skipped_modules: skipped_modules.to_vec(),
            script,
            variables: choice.conda.clone().unwrap_or_default().variables,
        };
        let lock_file = Lock::for_other_machines(&pinned(&choice, &projects, &namings))?;
        plans.push(stack.plan(&choice, test, lock_file));
        channel.refuse_withdrawn(&plans)?;
        let is_allowed = allowed.iter().any(|lint| lint == Lint::SharedFile.name());
        let findings = overwritten
            .iter()
            .filter(|_| !is_allowed)
            .map(Overwritten::finding)
            .collect();
        Ok(Self {
            findings,
            plans,
            stack,
            hidden,
            choice,
            projects,
            providers,
            namings,
        })
    }

    /// Into `folder`. Gives the file's path.
    pub fn write_lock_file(&self, folder: &Path) -> Result<PathBuf, repack_wheels::Error> {
        Lock::write(&pinned(&self.choice, &self.projects, &self.namings), folder)
    }

    /// The stack's own package is the last, and depends on the others.
    pub fn members(&self) -> Vec<Member> {
        let planned = |plan: &Plan| {
            let output = &plan.outputs[0];
            let key = output.unsolved_file_name();
            let build = BuildString::new_unchecked(key.rsplit('-').next().unwrap_or_default());
            let version: Version = output.step.version.parse().expect("it has been checked");
            let mut record =
                PackageRecord::new(CondaName::new_unchecked(&output.step.name), version, build);
            record.license = output
                .about
                .fields
                .get("license")
                .and_then(|text| text.as_str())
                .map(str::to_owned);
            Entry {
                key: key + ".conda",
                record,
                is_yanked: false,
            }
        };
        let plans: BTreeMap<_, _> = self.namings.keys().zip(&self.plans).collect();
        let member = |(name, project): (&PackageName, &project::Project)| Member {
            entry: match &self.providers[name].package {
                Some(package) => Entry {
                    key: format!("{}/{}", package.package_record.subdir, package.identifier),
                    record: package.package_record.clone(),
                    is_yanked: false,
                },
                None => planned(plans[name]),
            },
            project: Project::new(name.as_ref(), &project.version().to_string()),
            is_built: plans.contains_key(name),
        };
        let mut members = Vec::from_iter(self.projects.iter().map(member));
        let mut stack = planned(&self.plans[plans.len()]);
        stack.record.depends = members
            .iter()
            .map(|Member { entry, .. }| format!("{} =={}", entry.name(), entry.record.version))
            .collect();
        members.push(Member {
            entry: stack,
            project: None,
            is_built: true,
        });
        members
    }

    pub fn rows(&self) -> Vec<Row> {
        let plans: BTreeMap<_, _> = self.namings.keys().zip(&self.plans).collect();
        let provision = |name: &PackageName| match &self.providers[name].package {
            Some(package) => Provision::FromChannels {
                name: name_of(package).to_owned(),
                version: package.package_record.version.to_string(),
            },
            None => Provision::Converted {
                key: plans[name].outputs[0].unsolved_file_name() + ".conda",
            },
        };
        let row = |(name, project): (&PackageName, &project::Project)| Row {
            project: name.to_string(),
            version: project.version().to_string(),
            wheel_bytes: project.listing.size,
            unpacked_bytes: project.listing.unpacked_size,
            provision: provision(name),
            reason: self.providers[name].reason.clone(),
            is_built: project.built.is_some(),
        };
        self.projects.iter().map(row).collect()
    }
}
