//! From a converted project to the plan of its package.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::VersionSpecifier;
use pep508_rs::PackageName;
use repack_audit::{Lint, name_of};
use repack_channel::WHEEL_MARK;
use repack_digest::Algorithm;
use repack_gpu::cuda;
use repack_recipe::WheelLayout;
use repack_recipe::{
    About, Allowance, Binaries, BuildString, Checksum, Conventions, Dependency, ExpectedFiles,
    Globs, Language, Origin, Output, Plan, ProjectTest, Python, Requirements, Source, Step,
};
use repack_wheels::{License, Target, conda_spec, conda_version};

use crate::fates::{Converted, Fates};
use crate::project::{Project, Projects};
use crate::reach::Reach;
use crate::shared_files::Overwritten;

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
const LICENSE_NAMES: [&str; 4] = ["license", "licence", "copying", "notice"];

pub(crate) struct Planner<'a> {
    pub target: Target,
    pub projects: &'a Projects,
    pub fates: &'a Fates,
    pub overwritten: &'a [Overwritten],
    pub cuda_majors: BTreeMap<&'a PackageName, u32>,
    /// The lints that the user accepts.
    pub allowed: &'a [String],
    pub skipped_modules: &'a [String],
}

impl Planner<'_> {
    /// A package with more `extras` gets a higher build number, so that solvers prefer it.
    pub fn plan(&self, project: &Project, reach: &Reach, extras: usize, is_named: bool) -> Plan {
        let converted = &self.fates.converted[project.name()];
        let depends = self.depends(project, converted, reach);
        let left_out = BTreeSet::from_iter(self.lost_by(project).map(|file| file.path.clone()));
        let constraints = &converted.constraints;
        let dependencies =
            |specs: &[String]| specs.iter().map(|spec| Dependency::parse(spec)).collect();
        let step = Step {
            name: converted.name.clone(),
            version: conda_version(project.version()),
            build_number: extras as u64,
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
        let mut output = Output::new(step, reach.subdir);
        let python_tag = match reach.is_for_one_python {
            true => format!("py3{}", self.target.python.minor),
            false => "py".to_owned(),
        };
        output.build_string = BuildString::Default {
            prefix: python_tag + WHEEL_MARK,
        };
        output.hashed_variant = BTreeMap::from([
            ("conversion".into(), CONVERSION.to_string()),
            ("wheel_sha256".into(), project.sha256.clone()),
            ("depends".into(), depends.join("; ")),
            ("constrains".into(), constraints.join("; ")),
            ("left_out".into(), Vec::from_iter(left_out).join("; ")),
        ]);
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
        output.test.project = Some(self.test(project, converted));
        output
            .purls
            .extend(format!("pkg:pypi/{}", project.name()).parse().ok());
        output.about = about(project);
        output.expected_files = Some(ExpectedFiles {
            paths: project.paths.clone(),
            bytes: project.listing.unpacked_size,
        });
        Plan {
            recipe: project.wheel.file_name.clone().into(),
            format: None,
            conventions: Conventions {
                // pip installs such a script too, and the wheel's modules work without it.
                tolerates_foreign_interpreters: true,
                name_covers_inputs: true,
                ..Conventions::default()
            },
            name: converted.name.clone(),
            main_package: is_named.then(|| converted.name.clone()),
            target: self.target.subdir(),
            selection: BTreeMap::new(),
            alternative: BTreeMap::new(),
            stages: Vec::new(),
            outputs: vec![output],
        }
    }

    fn test(&self, project: &Project, converted: &Converted) -> ProjectTest {
        ProjectTest {
            name: project.name().clone(),
            version: project.version().clone(),
            python_spec: self.target.python_spec(),
            site_packages: project.layout.site_packages.clone(),
            needs: converted.needs.clone(),
            modules: project.modules.clone(),
            skipped_modules: self.skipped_modules.to_vec(),
            libraries: project.libraries().map(str::to_owned).collect(),
        }
    }

    fn lost_by(&self, project: &Project) -> impl Iterator<Item = &Overwritten> {
        self.overwritten
            .iter()
            .filter(|file| file.loser == *project.name())
    }

    fn depends(&self, project: &Project, converted: &Converted, reach: &Reach) -> Vec<String> {
        let mut depends = BTreeSet::from_iter(reach.depends.clone());
        depends.extend(
            self.cuda_majors
                .get(project.name())
                .copied()
                .map(cuda::spec_for),
        );
        let mut needs = converted.needs.clone();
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
            depends.insert(match self.fates.converted.get(needed) {
                Some(own) => {
                    conda_spec(&own.name, specifiers, Some(self.projects[needed].version()))
                }
                None => conda_spec(&self.fates.from_channels[needed].name, specifiers, None),
            });
        }
        depends.into_iter().collect()
    }

    fn source(&self, project: &Project) -> Source {
        Source {
            origin: Origin::Wheel {
                project: project.name().to_string(),
                version: project.version().to_string(),
                python: self.target.python.to_string(),
                places: project.places.clone(),
            },
            checksums: vec![Checksum {
                algorithm: Algorithm::Sha256,
                hex: project.sha256.clone(),
            }],
            file_name: Some(project.wheel.file_name.clone()),
            unpack: true,
            takes_offered_name: false,
            keeps_archive: false,
            folder: String::new(),
            hoist: false,
            filter: None,
            uses_gitignore: false,
            patches: Vec::new(),
            location: project.wheel.file_name.clone(),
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
        // A wheel for any platform may bundle binaries for several, and a stack may never call on a dependency's GPU code.
        let mut tolerated = vec![Lint::BinaryInNoarch.name()];
        tolerated.extend((!is_named).then(|| Lint::GpuUnserved.name()));
        Binaries {
            tolerated,
            allowances: usual.into_iter().chain(asked).collect(),
            // It may be a plug-in's. If a module needs it, the stack's test fails.
            error_overlinking: Some(false),
            derive_runtimes: true,
            ..Binaries::default()
        }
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
