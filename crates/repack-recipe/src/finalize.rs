//! From requirements and solved environments to a package's final dependencies.

use std::collections::BTreeMap;

use rattler_conda_types::package::RunExportsJson;
use rattler_conda_types::{PackageRecord, Subdir};

use crate::dependency::Dependency;
use crate::plan::{Output, Step};
use crate::spec::{Spec, asks_for, spec_name, with_wildcard};
use crate::{hash, pin};

/// The version of each sibling output by name, and its build string once that is known.
pub type Siblings = BTreeMap<String, (String, Option<String>)>;

/// What a solve adds to an output. Errors are messages about the recipe.
#[derive(Debug, Clone, Default)]
pub struct Finalized {
    /// The build string.
    pub build: String,
    /// The seven digits of the build hash.
    pub hash: String,
    /// What was hashed.
    pub hash_input: BTreeMap<String, String>,
    /// Run dependencies, sorted.
    pub depends: Vec<String>,
    /// Run constraints.
    pub constrains: Vec<String>,
    /// What the package imposes on its users.
    pub run_exports: RunExportsJson,
    /// The extra packages that its tests need.
    pub test_requires: Vec<String>,
}

fn resolve(
    dependency: &Dependency,
    siblings: &Siblings,
    host: &[&PackageRecord],
) -> Result<String, String> {
    let name = dependency.name();
    let pinned = |sibling: bool| {
        if !sibling {
            let record = host
                .iter()
                .find(|record| record.name.as_normalized() == name);
            let missing =
                || format!("pin_compatible('{name}') needs `{name}` among the host requirements");
            return record
                .map(|record| (record.version.to_string(), record.build.to_string()))
                .ok_or_else(missing);
        }
        match siblings.get(name) {
            Some((version, build)) if build.is_some() || !dependency.is_exact_sibling() => {
                Ok((version.clone(), build.clone().unwrap_or_default()))
            }
            _ => Err(format!(
                "pin_subpackage('{name}') names no output that is built before this one"
            )),
        }
    };
    match dependency {
        Dependency::Spec(spec) => Ok(spec.text().to_owned()),
        Dependency::Pin { call: pin, suffix } => {
            let (version, build) = pinned(pin.sibling)?;
            Ok(
                format!("{name} {}{suffix}", pin.constraint(&version, &build))
                    .trim_end()
                    .to_owned(),
            )
        }
        Dependency::V1Pin { pin, sibling } => {
            let (version, build) = pinned(*sibling)?;
            let version = version
                .parse()
                .map_err(|error| format!("cannot pin `{name}`: {error}"))?;
            pin.apply(&version, &build)
                .map(|spec| spec.to_string())
                .map_err(|error| format!("cannot pin `{name}`: {error}"))
        }
    }
}

fn resolve_all(
    dependencies: &[Dependency],
    siblings: &Siblings,
    host: &[&PackageRecord],
) -> Result<Vec<String>, String> {
    dependencies
        .iter()
        .map(|dependency| resolve(dependency, siblings, host))
        .collect()
}

impl Step {
    /// The names of the packages that must exist before this step can run or its package be tested.
    pub fn required_names(&self) -> impl Iterator<Item = &str> {
        let all = [
            &self.requirements.build,
            &self.requirements.host,
            &self.requirements.run,
        ];
        all.into_iter().flatten().map(Dependency::name)
    }

    /// What to solve the build environment for.
    pub fn build_specs(&self, siblings: &Siblings) -> Result<Vec<String>, String> {
        self.environment_specs(&self.requirements.build, siblings)
    }

    /// What to solve the host environment for, given the solved build environment.
    pub fn host_specs(
        &self,
        siblings: &Siblings,
        build: &[&PackageRecord],
    ) -> Result<Vec<String>, String> {
        let mut specs = self.environment_specs(&self.requirements.host, siblings)?;
        specs.extend(
            self.exports(build, &self.build_specs(siblings)?, siblings)
                .strong,
        );
        Ok(specs)
    }

    fn environment_specs(
        &self,
        dependencies: &[Dependency],
        siblings: &Siblings,
    ) -> Result<Vec<String>, String> {
        let with_version = |spec: String| {
            let name = spec.strip_suffix(" x.x").unwrap_or(&spec);
            let value = self.pinning_key(&spec).map(|key| &self.variant[key]);
            match (siblings.get(name), value) {
                (Some((version, Some(build))), _) => format!("{name} {version} {build}"),
                (_, Some(value)) => with_wildcard(format!("{name} {value}").trim_end()),
                _ => with_wildcard(&spec),
            }
        };
        Ok(resolve_all(dependencies, siblings, &[])?
            .into_iter()
            .map(with_version)
            .collect())
    }

    /// Whether the run exports of the package `name`, solved for `specs`, reach this step.
    pub fn takes_exports_from(&self, name: &str, specs: &[String], siblings: &Siblings) -> bool {
        specs.iter().any(|spec| asks_for(spec, name))
            && !self
                .requirements
                .ignore_exports_from
                .iter()
                .any(|ignored| asks_for(ignored, name))
            && !(self.conda_build_rules.is_some() && siblings.contains_key(name))
    }

    /// Whether the recipe ignores run exports of this name.
    pub fn ignores_export(&self, name: &str) -> bool {
        self.requirements
            .ignore_exports_named
            .iter()
            .any(|ignored| ignored == "*" || asks_for(ignored, name))
    }

    fn exports(
        &self,
        records: &[&PackageRecord],
        specs: &[String],
        siblings: &Siblings,
    ) -> RunExportsJson {
        let exporters = records
            .iter()
            .filter(|record| self.takes_exports_from(record.name.as_normalized(), specs, siblings));
        let all: Vec<_> = exporters
            .filter_map(|record| record.run_exports.as_ref())
            .collect();
        let gather = |kind: fn(&RunExportsJson) -> &Vec<String>| {
            all.iter()
                .flat_map(|exports| kind(exports))
                .filter(|spec| {
                    !spec_name(spec).is_some_and(|name| self.ignores_export(name.as_normalized()))
                })
                .cloned()
                .collect()
        };
        RunExportsJson {
            weak: gather(|exports| &exports.weak),
            strong: gather(|exports| &exports.strong),
            noarch: gather(|exports| &exports.noarch),
            weak_constrains: gather(|exports| &exports.weak_constrains),
            strong_constrains: gather(|exports| &exports.strong_constrains),
        }
    }

    /// The dependencies and constraints that the solved environments export to a package of this step.
    pub fn exported(
        &self,
        noarch: bool,
        siblings: &Siblings,
        build: &[&PackageRecord],
        host: &[&PackageRecord],
    ) -> Result<[Vec<String>; 2], String> {
        let from_build = self.exports(build, &self.build_specs(siblings)?, siblings);
        let from_host = self.exports(host, &self.host_specs(siblings, build)?, siblings);
        let merged = if self.merges_build_and_host {
            from_build.clone()
        } else {
            RunExportsJson::default()
        };
        Ok(if noarch {
            [[from_host.noarch, merged.noarch].concat(), Vec::new()]
        } else {
            [
                [
                    from_build.strong,
                    from_host.strong,
                    from_host.weak,
                    merged.weak,
                ]
                .concat(),
                [
                    from_build.strong_constrains,
                    from_host.strong_constrains,
                    from_host.weak_constrains,
                    merged.weak_constrains,
                ]
                .concat(),
            ]
        })
    }

    /// Applies `pin_run_as_build`, which replaces any version that the spec had.
    fn pinned_as_built(&self, spec: &str, host: &[&PackageRecord]) -> String {
        let Some(rules) = &self.conda_build_rules else {
            return spec.to_owned();
        };
        let parsed = Spec::new(spec);
        let name = parsed.name();
        let rule = rules
            .pin_run_as_build
            .get(name)
            .map(|rule| (rule.min_pin.as_str(), rule.max_pin.as_str()));
        let rule = rule.or((spec == "numpy x.x").then_some(("x.x", "x.x")));
        match (
            rule,
            host.iter()
                .find(|record| record.name.as_normalized() == name),
        ) {
            (Some((min_pin, max_pin)), Some(record)) => {
                let range = pin::range(&record.version.to_string(), min_pin, max_pin);
                format!(
                    "{name} {range} {}",
                    spec.split(' ').nth(2).unwrap_or_default()
                )
                .trim_end()
                .to_owned()
            }
            _ => with_wildcard(spec),
        }
    }
}

impl Output {
    /// The build string as far as it is known without a solve, which may add virtual packages.
    pub fn unsolved_build_string(&self) -> String {
        self.build_string
            .text(&self.hashed_variant, self.step.build_number)
    }

    /// `SUBDIR/NAME-VERSION-BUILD`, as far as it is known without a solve.
    pub(crate) fn unsolved_file_name(&self) -> String {
        let Step { name, version, .. } = &self.step;
        format!(
            "{}/{name}-{version}-{}",
            self.subdir,
            self.unsolved_build_string()
        )
    }

    /// The names of the packages that its tests need.
    pub fn test_requirement_names(&self) -> impl Iterator<Item = &str> {
        self.test.requires.iter().map(Dependency::name)
    }

    /// Computes the dependencies and the build string. `exported` comes from [`Step::exported`].
    pub fn finalize(
        &self,
        siblings: &Siblings,
        host: &[&PackageRecord],
        exported: [Vec<String>; 2],
    ) -> Result<Finalized, String> {
        let [exported_depends, constrains] = exported;
        let own = resolve_all(&self.step.requirements.run, siblings, host)?;
        let mut depends: Vec<_> = own
            .iter()
            .chain(&exported_depends)
            .map(|spec| self.step.pinned_as_built(spec, host))
            .collect();
        depends.sort();
        depends.dedup();
        let mut hash_input = self.hashed_variant.clone();
        if self.step.conda_build_rules.is_some() {
            depends = simplified(&depends)?;
            let virtuals = depends.iter().filter(|spec| spec.starts_with("__"));
            hash_input
                .extend(virtuals.map(|spec| (Spec::new(spec).name().to_owned(), spec.clone())));
        }
        let build = self.build_string.text(&hash_input, self.step.build_number);
        Ok(Finalized {
            build,
            hash: hash::hash(&hash_input),
            hash_input,
            depends,
            constrains,
            ..Finalized::default()
        })
    }

    /// Adds what may pin any sibling exactly, and so waits until all have their build strings.
    pub fn finalize_pins(
        &self,
        finalized: &mut Finalized,
        siblings: &Siblings,
        host: &[&PackageRecord],
    ) -> Result<(), String> {
        let all = |dependencies| resolve_all(dependencies, siblings, host);
        finalized
            .constrains
            .extend(all(&self.step.requirements.constraints)?);
        finalized.constrains.sort();
        finalized.constrains.dedup();
        finalized.test_requires = all(&self.test.requires)?
            .iter()
            .map(|spec| self.step.pinned_as_built(spec, host))
            .collect();
        let exports = &self.run_exports;
        finalized.run_exports = RunExportsJson {
            weak: all(&exports.weak)?,
            strong: all(&exports.strong)?,
            noarch: all(&exports.noarch)?,
            weak_constrains: all(&exports.weak_constrains)?,
            strong_constrains: all(&exports.strong_constrains)?,
        };
        Ok(())
    }

    /// Whether the package is for every platform.
    pub fn is_noarch(&self) -> bool {
        self.subdir == Subdir::NoArch
    }
}

/// An exact pin supersedes other specs of its name, and a versioned spec a bare name.
fn simplified(specs: &[String]) -> Result<Vec<String>, String> {
    let specs: Vec<_> = specs.iter().map(Spec::new).collect();
    let mut kept = Vec::new();
    for spec in &specs {
        let rivals: Vec<_> = specs
            .iter()
            .filter(|other| *other != spec && other.name() == spec.name())
            .collect();
        if let Some(exact) = rivals.iter().find(|rival| is_exact(rival)) {
            if is_exact(spec) {
                return Err(format!(
                    "the exact pins `{}` and `{}` conflict",
                    spec.text(),
                    exact.text()
                ));
            }
        } else if rivals.is_empty() || !spec.is_bare() {
            kept.push(spec.text().to_owned());
        }
    }
    Ok(kept)
}

/// conda-build judges this by the text, and the published dependencies must match its own.
fn is_exact(spec: &Spec) -> bool {
    spec.text().split(' ').count() > 2 && !spec.text().contains(['<', '>', '*'])
}
