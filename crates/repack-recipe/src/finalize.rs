//! From requirements and solved environments to a package's final dependencies.

use std::collections::BTreeMap;

use rattler_conda_types::package::RunExportsJson;
use rattler_conda_types::{PackageRecord, Subdir};

use crate::dependency::{Dependency, Requirements};
use crate::plan::{Output, Step};
use crate::plan::{StoredTest, TestRequirements};
use crate::spec::{Spec, asks_for, spec_name, with_wildcard};
use crate::validity::check_spec;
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
    /// The tests that have environments of their own, with their requirements.
    pub stored_tests: Vec<StoredTest>,
}

impl Finalized {
    /// Every spec that it has.
    pub fn specs_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let RunExportsJson {
            weak,
            strong,
            noarch,
            weak_constrains,
            strong_constrains,
        } = &mut self.run_exports;
        let mut lists = vec![
            &mut self.depends,
            &mut self.constrains,
            &mut self.test_requires,
        ];
        lists.extend([weak, strong, noarch, weak_constrains, strong_constrains]);
        for test in &mut self.stored_tests {
            lists.extend([&mut test.requirements.run, &mut test.requirements.build]);
        }
        lists.into_iter().flatten()
    }
}

/// The run exports of every kind.
pub fn exported_specs(exports: &RunExportsJson) -> impl Iterator<Item = &String> {
    let RunExportsJson {
        weak,
        strong,
        noarch,
        weak_constrains,
        strong_constrains,
    } = exports;
    [weak, strong, noarch, weak_constrains, strong_constrains]
        .into_iter()
        .flatten()
}

/// The package that a pin refers to.
struct Pinned {
    version: String,
    build: String,
}

/// A range needs only a sibling's version, so it may name one that is built later.
fn pinned_sibling(dependency: &Dependency, siblings: &Siblings) -> Result<Pinned, String> {
    let name = dependency.name();
    match siblings.get(name) {
        Some((version, build)) if build.is_some() || !dependency.is_exact_sibling() => Ok(Pinned {
            version: version.clone(),
            build: build.clone().unwrap_or_default(),
        }),
        _ => Err(format!(
            "pin_subpackage('{name}') names no output that is built before this one"
        )),
    }
}

fn pinned_in_host(name: &str, host: &[&PackageRecord]) -> Result<Pinned, String> {
    let Some(record) = find_record(host, name) else {
        return Err(format!(
            "pin_compatible('{name}') needs `{name}` among the host requirements"
        ));
    };
    Ok(Pinned {
        version: record.version.to_string(),
        build: record.build.to_string(),
    })
}

fn find_record<'a>(records: &[&'a PackageRecord], name: &str) -> Option<&'a PackageRecord> {
    records
        .iter()
        .copied()
        .find(|record| record.name.as_normalized() == name)
}

/// The dependency's final text.
fn resolve(
    dependency: &Dependency,
    siblings: &Siblings,
    host: &[&PackageRecord],
) -> Result<String, String> {
    let name = dependency.name();
    let pinned = |is_sibling: bool| {
        if is_sibling {
            pinned_sibling(dependency, siblings)
        } else {
            pinned_in_host(name, host)
        }
    };
    match dependency {
        Dependency::Spec(spec) => Ok(spec.text().to_owned()),
        Dependency::Pin { call, suffix } => {
            let Pinned { version, build } = match &call.lower_bound {
                // The bound stands in for the version, so the package need not be there.
                Some(version) if !call.exact => Pinned {
                    version: version.clone(),
                    build: String::new(),
                },
                _ => pinned(call.sibling)?,
            };
            let constraint = call.constraint(&version, &build);
            Ok(format!("{name} {constraint}{suffix}").trim_end().to_owned())
        }
        Dependency::V1Pin { pin, sibling } => {
            let Pinned { version, build } = pinned(*sibling)?;
            let version = version
                .parse()
                .map_err(|error| format!("cannot pin `{name}`: {error}"))?;
            let spec = pin
                .apply(&version, &build)
                .map_err(|error| format!("cannot pin `{name}`: {error}"))?;
            Ok(spec.to_string())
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
        let Requirements {
            build, host, run, ..
        } = &self.requirements;
        build.iter().chain(host).chain(run).map(Dependency::name)
    }

    /// What to solve the build environment for. A merged one has the host requirements too.
    pub fn build_specs(&self, siblings: &Siblings) -> Result<Vec<String>, String> {
        let mut specs =
            self.environment_specs(&self.requirements.build, siblings, !self.is_cross)?;
        if self.merges_build_and_host {
            specs.extend(self.environment_specs(&self.requirements.host, siblings, true)?);
        }
        Ok(specs)
    }

    /// What to solve the host environment for, given the solved build environment.
    pub fn host_specs(
        &self,
        siblings: &Siblings,
        build: &[&PackageRecord],
    ) -> Result<Vec<String>, String> {
        let mut specs = self.environment_specs(&self.requirements.host, siblings, true)?;
        let from_build = self.exports(build, &self.build_specs(siblings)?, siblings);
        specs.extend(from_build.strong);
        Ok(specs)
    }

    /// A bare name is pinned to the sibling of that name if that is built and `siblings_fit`, or else by the variant.
    fn environment_specs(
        &self,
        dependencies: &[Dependency],
        siblings: &Siblings,
        siblings_fit: bool,
    ) -> Result<Vec<String>, String> {
        let mut specs = Vec::new();
        for spec in resolve_all(dependencies, siblings, &[])? {
            let name = spec.strip_suffix(" x.x").unwrap_or(&spec);
            if siblings_fit && let Some((version, Some(build))) = siblings.get(name) {
                specs.push(format!("{name} {version} {build}"));
            } else if let Some(key) = self.pinning_key(&spec) {
                let pinned = format!("{name} {}", self.variant[key]);
                specs.push(with_wildcard(pinned.trim_end()));
            } else {
                specs.push(with_wildcard(&spec));
            }
        }
        Ok(specs)
    }

    /// Whether the run exports of the package `name`, solved for `specs`, reach this step.
    pub fn takes_exports_from(&self, name: &str, specs: &[String], siblings: &Siblings) -> bool {
        let is_among = |specs: &[String]| specs.iter().any(|spec| asks_for(spec, name));
        // conda-build applies no run exports between the outputs of one recipe.
        let is_own_output = self.conda_build_rules.is_some() && siblings.contains_key(name);
        !is_own_output && is_among(specs) && !is_among(&self.requirements.ignore_exports_from)
    }

    /// Whether the recipe ignores run exports of this name.
    pub fn ignores_export(&self, name: &str) -> bool {
        self.requirements
            .ignore_exports_named
            .iter()
            .any(|ignored| ignored == "*" || asks_for(ignored, name))
    }

    /// The run exports of one environment, which was solved for `specs`, less those that are ignored.
    fn exports(
        &self,
        records: &[&PackageRecord],
        specs: &[String],
        siblings: &Siblings,
    ) -> RunExportsJson {
        let is_ignored = |spec: &str| {
            spec_name(spec).is_some_and(|name| self.ignores_export(name.as_normalized()))
        };
        let kept = |specs: &[String]| {
            Vec::from_iter(specs.iter().filter(|spec| !is_ignored(spec)).cloned())
        };
        let mut all = RunExportsJson::default();
        for record in records {
            if let Some(exports) = &record.run_exports
                && self.takes_exports_from(record.name.as_normalized(), specs, siblings)
            {
                all.weak.extend(kept(&exports.weak));
                all.strong.extend(kept(&exports.strong));
                all.noarch.extend(kept(&exports.noarch));
                all.weak_constrains.extend(kept(&exports.weak_constrains));
                all.strong_constrains
                    .extend(kept(&exports.strong_constrains));
            }
        }
        all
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
            // As in conda-build, `build` stands for `host` only where the recipe has none.
            let specs = match self.requirements.host.as_slice() {
                [] => self.build_specs(siblings)?,
                host => self.environment_specs(host, siblings, true)?,
            };
            self.exports(build, &specs, siblings)
        } else {
            RunExportsJson::default()
        };
        if noarch {
            return Ok([[from_host.noarch, merged.noarch].concat(), Vec::new()]);
        }
        let depends = [
            from_build.strong,
            from_host.strong,
            from_host.weak,
            merged.weak,
        ];
        let constrains = [
            from_build.strong_constrains,
            from_host.strong_constrains,
            from_host.weak_constrains,
            merged.weak_constrains,
        ];
        Ok([depends.concat(), constrains.concat()])
    }
}

impl Output {
    /// The build string as far as it is known without a solve, whose run exports may add virtual packages.
    pub fn unsolved_build_string(&self) -> String {
        let written = self.step.requirements.run.iter();
        let depends: Vec<_> = written
            .filter_map(Dependency::text)
            .map(with_wildcard)
            .collect();
        self.build_string
            .text(&self.hash_input(&depends), self.step.build_number)
    }

    /// conda-build hashes the virtual packages among `depends` too.
    fn hash_input(&self, depends: &[String]) -> BTreeMap<String, String> {
        let mut hash_input = self.hashed_variant.clone();
        if self.step.conda_build_rules.is_some() {
            for spec in depends.iter().filter(|spec| spec.starts_with("__")) {
                hash_input.insert(Spec::new(spec).name().to_owned(), spec.clone());
            }
        }
        hash_input
    }

    /// `SUBDIR/NAME-VERSION-BUILD`, as far as it is known without a solve.
    pub fn unsolved_file_name(&self) -> String {
        let Step { name, version, .. } = &self.step;
        format!(
            "{}/{name}-{version}-{}",
            self.subdir,
            self.unsolved_build_string()
        )
    }

    /// The names of the packages that its tests need.
    pub fn test_requirement_names(&self) -> impl Iterator<Item = &str> {
        self.test.dependencies().map(Dependency::name)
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
            .map(|spec| self.pinned_as_built(spec, host))
            .collect();
        depends.sort();
        depends.dedup();
        if self.step.conda_build_rules.is_some() {
            depends = simplified(&depends)?;
        }
        let hash_input = self.hash_input(&depends);
        let installed = |name: &str| Some(find_record(host, name)?.version.to_string());
        let build_string = self.build_string.solved(installed);
        let build = build_string.text(&hash_input, self.step.build_number);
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
            .map(|spec| self.pinned_as_built(spec, host))
            .collect();
        finalized.stored_tests.clear();
        for entry in &self.test.entries {
            let requirements = TestRequirements {
                run: all(&entry.run)?,
                build: all(&entry.build)?,
            };
            finalized.stored_tests.push(StoredTest {
                requirements,
                ..entry.stored.clone()
            });
        }
        let exports = &self.run_exports;
        finalized.run_exports = RunExportsJson {
            weak: all(&exports.weak)?,
            strong: all(&exports.strong)?,
            noarch: all(&exports.noarch)?,
            weak_constrains: all(&exports.weak_constrains)?,
            strong_constrains: all(&exports.strong_constrains)?,
        };
        // Pins and other packages' run exports have had no check yet.
        for spec in finalized.depends.iter().chain(&finalized.constrains) {
            check_spec(spec).map_err(|rule| {
                format!(
                    "{} would be published with `{spec}`; {rule}",
                    self.step.name
                )
            })?;
        }
        Ok(())
    }

    /// Applies `pin_run_as_build`, which replaces any version that the spec had.
    fn pinned_as_built(&self, text: &str, host: &[&PackageRecord]) -> String {
        let Some(rules) = &self.step.conda_build_rules else {
            return text.to_owned();
        };
        let spec = Spec::new(text);
        let name = spec.name();
        let Some(record) = find_record(host, name)
            .filter(|_| name != "python" || !self.python.is_version_independent)
        else {
            return with_wildcard(text);
        };
        let version = record.version.to_string();
        let range = match rules.pin_run_as_build.get(name) {
            Some(rule) => pin::range(&version, &rule.min_pin, &rule.max_pin),
            None if text == "numpy x.x" => pin::range(&version, "x.x", "x.x"),
            None => return with_wildcard(text),
        };
        // The build is published as it was written.
        let build = text.split(' ').nth(2).unwrap_or_default();
        format!("{name} {range} {build}").trim_end().to_owned()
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

#[cfg(test)]
mod tests {
    use rattler_conda_types::package::BuildString;

    use super::*;
    use crate::Requirements;

    fn exporting(name: &str) -> PackageRecord {
        let version: rattler_conda_types::Version = "1".parse().unwrap();
        let build = BuildString::new_unchecked("0");
        let mut record = PackageRecord::new(name.parse().unwrap(), version, build);
        record.run_exports = Some(RunExportsJson {
            weak: vec![format!("lib{name}")],
            ..RunExportsJson::default()
        });
        record
    }

    #[test]
    fn a_merged_environment_exports_for_build_only_without_host() {
        let (tool, codec) = (exporting("tool"), exporting("codec"));
        for (host, expected) in [(None, "libtool"), (Some("codec"), "libcodec")] {
            let step = Step {
                merges_build_and_host: true,
                requirements: Requirements {
                    build: vec![Dependency::parse("tool")],
                    host: host.into_iter().map(Dependency::parse).collect(),
                    ..Requirements::default()
                },
                ..Step::default()
            };
            let exported = step.exported(false, &Siblings::new(), &[&tool, &codec], &[]);
            assert_eq!(exported.unwrap()[0], [expected]);
        }
    }
}
