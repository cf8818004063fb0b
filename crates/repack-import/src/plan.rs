//! From a converted project to the plan of its package.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::VersionSpecifier;
use pep508_rs::PackageName;
use repack_audit::{Lint, name_of};
use repack_channel::WHEEL_MARK;
use repack_channel::has_same_hash;
use repack_digest::{Algorithm, sha256_of_bytes};
use repack_gpu::cuda;
use repack_recipe::WheelLayout;
use repack_recipe::{
    About, Allowance, Binaries, BuildString, Checksum, Conventions, Dependency, ExpectedFiles,
    Globs, Language, Origin, Output, Plan, Python, Requirements, Source, Step,
};
use repack_wheels::{Choice, Graph, License, Needs, conda_spec, conda_version};

use crate::compatibility::Compatibility;
use crate::naming::Namings;
use crate::output_channel::OutputChannel;
use crate::project::{Project, Projects};
use crate::providers::Providers;
use crate::shared_files::Overwritten;
use crate::upstream;

/// Enters the build hash. Raise it when the same wheel and dependencies come to give another package.
const CONVERSION: u32 = 2;

/// A wheel's libraries are found by the Python code that loads them, which these lints cannot see.
const JUDGED_BY_IMPORTS: [Lint; 6] = [
    Lint::Load,
    Lint::Overlinking,
    Lint::SonameWithoutFile,
    Lint::UnreachableLibrary,
    Lint::UnreachableThroughLink,
    Lint::UnusedDependency,
];
/// pip installs a wheel with these faults, and a stack may never use that part of a dependency.
const VENDORS_FAULTS: [Lint; 7] = [
    Lint::AbsolutePath,
    Lint::DanglingLink,
    Lint::DriverLibrary,
    Lint::GpuUnserved,
    Lint::Malformed,
    Lint::Misaligned,
    Lint::WrongMachine,
];
const LICENSE_NAMES: [&str; 4] = ["license", "licence", "copying", "notice"];

pub(crate) struct Planner<'a> {
    pub choice: &'a Choice,
    pub projects: &'a Projects,
    pub graph: &'a Graph<'a>,
    pub providers: &'a Providers,
    pub namings: &'a Namings,
    pub channel: &'a OutputChannel,
    pub overwritten: &'a [Overwritten],
    pub cuda_majors: BTreeMap<&'a PackageName, u32>,
    /// The lints that the user accepts.
    pub allowed: &'a [String],
}

impl Planner<'_> {
    pub fn plan(&self, project: &Project) -> Plan {
        let target = self.choice.target;
        let naming = &self.namings[project.name()];
        let is_named = self.choice.named.contains_key(project.name());
        let extras = self
            .choice
            .named
            .get(project.name())
            .cloned()
            .unwrap_or_default();
        let compatibility = Compatibility::of(project, &extras, self.graph, target);
        let depends = self.depends(project, &compatibility);
        let left_out = BTreeSet::from_iter(self.lost_by(project).map(|file| file.path.clone()));
        let constraints = &naming.constraints();
        let dependencies =
            |specs: &[String]| specs.iter().map(|spec| Dependency::parse(spec)).collect();
        let step = Step {
            name: naming.name.clone(),
            version: conda_version(project.version()),

            sources: vec![self.source(project)],
            wheel: Some(WheelLayout {
                left_out: left_out.clone(),
                ..project.layout.clone()
            }),
            requirements: Requirements {
                run: dependencies(&depends),
                constraints: dependencies(constraints),
                ..Requirements::default()
            },
            ..Step::default()
        };
        let mut output = Output::new(step, compatibility.subdir);
        let python_tag = match compatibility.is_for_one_python {
            true => format!("py3{}", target.python.minor),
            false => "py".to_owned(),
        };
        output.build_string = BuildString::Default {
            prefix: python_tag + WHEEL_MARK,
        };
        output.hashed_variant = BTreeMap::from([
            ("conversion".into(), CONVERSION.to_string()),
            ("wheel_sha256".into(), identity(project)),
            ("depends".into(), depends.join("; ")),
            ("constrains".into(), constraints.join("; ")),
            ("left_out".into(), Vec::from_iter(left_out).join("; ")),
        ]);
        output.step.build_number = self.build_number(&output, extras.len() as u64);
        output.python = Python {
            // Even for one Python, since conda and mamba compile only such a package's modules.
            is_version_independent: true,
            entry_points: project.metadata.entry_points.clone(),
            site_packages_path: None,
        };
        output.binaries = self.binaries(is_named);
        // Only programs name the prefix. Every other file stays the vendor's when it is installed.
        let programs = [project.layout.scripts.clone(), "python-scripts".into()];
        output.placeholders.ignore =
            Globs::all_or_none(true).without(Globs::tree(&programs).expect("plain names"));
        let modules = project.modules.iter().cloned();
        output.test.imports = modules.map(|module| (Language::Python, module)).collect();

        output
            .purls
            .extend(format!("pkg:pypi/{}", project.name()).parse().ok());
        output.about = about(project);
        output.expected_files = Some(ExpectedFiles {
            paths: project.paths.clone(),
            bytes: project.listing.unpacked_size,
        });
        Plan {
            recipe: project.wheel.file.name.clone().into(),
            format: None,
            conventions: Conventions {
                // pip installs such a script too, and the wheel's modules work without it.
                tolerates_foreign_interpreters: true,
                name_covers_inputs: true,
                ..Conventions::default()
            },
            name: naming.name.clone(),
            main_package: is_named.then(|| naming.name.clone()),
            target: target.subdir(),
            selection: BTreeMap::new(),
            alternative: BTreeMap::new(),
            stages: Vec::new(),
            outputs: vec![output],
        }
    }

    /// A client that asks for the project by its name must get the `extras` of the latest import.
    fn build_number(&self, output: &Output, extras: u64) -> u64 {
        let Step { name, version, .. } = &output.step;
        let earlier = self.channel.wheels().map(|entry| &entry.record);
        let earlier = Vec::from_iter(earlier.filter(|record| {
            record.name.as_normalized() == name && record.version.to_string() == *version
        }));
        let build = output.unsolved_build_string();
        if let Some(same) = earlier
            .iter()
            .find(|record| has_same_hash(record.build.as_str(), &build))
        {
            return same.build_number;
        }
        let above = earlier
            .iter()
            .filter(|_| extras > 0)
            .map(|record| record.build_number + 1);
        above.fold(extras, u64::max)
    }

    /// A named project also carries the user's constraints on all that it leads to, or a client would not know of them.
    fn needs(&self, project: &Project) -> Needs {
        let (name, markers) = (project.name(), self.choice.target.markers());
        let Some(extras) = self.choice.named.get(name) else {
            return self.graph.needs(name, &BTreeSet::new(), &markers);
        };
        let mut needs = self.graph.needs(name, extras, &markers);
        let itself = [(name.clone(), extras.clone())].into();
        for reached in self.graph.reached_from(&itself, &markers) {
            if let Some(specifiers) = self.choice.constraints.get(&reached)
                && reached != *name
            {
                needs.entry(reached).or_default().extend(specifiers.clone());
            }
        }
        needs
    }

    fn lost_by(&self, project: &Project) -> impl Iterator<Item = &Overwritten> {
        self.overwritten
            .iter()
            .filter(|file| file.loser == *project.name())
    }

    fn depends(&self, project: &Project, compatibility: &Compatibility) -> Vec<String> {
        let mut depends = BTreeSet::from_iter(compatibility.depends.clone());
        depends.extend(
            self.cuda_majors
                .get(project.name())
                .copied()
                .map(cuda::spec_for),
        );
        let mut needs = self.needs(project);
        for Overwritten { winner, .. } in self
            .lost_by(project)
            .filter(|file| project.is_code(&file.path))
        {
            let version = self.projects[winner].version().clone();
            needs.insert(
                winner.clone(),
                vec![VersionSpecifier::equals_version(version)],
            );
        }
        for (needed, specifiers) in &needs {
            let name = match &self.providers[needed].package {
                Some(package) => upstream::name_of(package),
                None => &self.namings[needed].name,
            };
            depends.insert(conda_spec(
                name,
                specifiers,
                Some(self.projects[needed].version()),
            ));
        }
        depends.into_iter().collect()
    }

    fn source(&self, project: &Project) -> Source {
        Source {
            origin: Origin::Wheel {
                project: project.name().to_string(),
                version: project.version().to_string(),
                python: self.choice.target.python.to_string(),
                places: project.places.clone(),
            },
            checksums: vec![Checksum {
                algorithm: Algorithm::Sha256,
                hex: project.sha256.clone(),
            }],
            file_name: Some(project.wheel.file.name.clone()),
            unpack: true,
            takes_offered_name: false,
            keeps_archive: false,
            folder: String::new(),
            hoist: false,
            filter: None,
            uses_gitignore: false,
            patches: Vec::new(),
            location: project.wheel.file.name.clone(),
        }
    }

    fn binaries(&self, is_named: bool) -> Binaries {
        let allow = |lint: &str, reason: &str| Allowance {
            lint: lint.into(),
            path: "*".into(),
            reason: reason.into(),
        };
        let usual = JUDGED_BY_IMPORTS
            .map(|lint| allow(lint.name(), "Python code loads a wheel's libraries"));
        let asked = self
            .allowed
            .iter()
            .map(|lint| allow(lint, "the import allowed it"));
        // A wheel for any platform may bundle binaries for several.
        let mut tolerated = vec![Lint::BinaryInNoarch.name()];
        if !is_named {
            tolerated.extend(VENDORS_FAULTS.map(Lint::name));
        }
        Binaries {
            tolerated,
            may_bundle_machines: true,
            allowances: usual.into_iter().chain(asked).collect(),
            // It may be a plug-in's. If a module needs it, the stack's test fails.
            error_overlinking: Some(false),
            derive_runtimes: true,
            ..Binaries::default()
        }
    }
}

/// The same for a repeat of a build, whatever its backend has added.
fn identity(project: &Project) -> String {
    match project.built.as_ref().and_then(|built| built.inputs()) {
        Some(inputs) => sha256_of_bytes(format!("{inputs} {}", project.layout.site_packages)),
        None => project.sha256.clone(),
    }
}

fn about(project: &Project) -> About {
    let metadata = &project.metadata;
    let description = &metadata.description;
    let mut about = About::default();
    for (key, value) in [
        ("summary", description.summary.as_deref()),
        ("home", description.home.as_deref()),
        ("license", description.license.as_ref().map(License::as_str)),
    ] {
        if let Some(value) = value {
            about.fields.insert(key.into(), value.into());
        }
    }
    for member in project.listing.members.keys() {
        let Some(path) = member.strip_prefix(&format!("{}/", project.listing.dist_info)) else {
            continue;
        };
        // Before PEP 639, tools put these straight into `.dist-info`, and often named them nowhere.
        let name = name_of(path);
        let is_declared = metadata
            .license_files
            .iter()
            .any(|file| name_of(file) == name);
        let is_usual = LICENSE_NAMES
            .iter()
            .any(|start| name.to_lowercase().starts_with(start));
        if is_declared || is_usual || path.starts_with("licenses/") {
            about
                .license_files
                .extend(Globs::tree(std::slice::from_ref(member)).ok());
        }
    }
    about
}
