//! From requirements and solved environments to a package's final dependencies.
//!
//! Errors are messages about the recipe.

use std::collections::BTreeMap;

use rattler_conda_types::package::RunExportsJson;
use rattler_conda_types::{PackageRecord, Subdir};

use crate::dependency::Dependency;
use crate::plan::{Output, Step, StoredTest, TestRequirements};
use crate::resolve::{Siblings, find_record, resolve_all};
use crate::spec::{Spec, with_wildcard};
use crate::validity::check_spec;
use crate::{hash, pin};

/// What a solve adds to an output.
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
