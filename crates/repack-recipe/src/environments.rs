//! What a step's environments are solved for, and the run exports that they pass on.

use rattler_conda_types::PackageRecord;
use rattler_conda_types::package::RunExportsJson;

use crate::dependency::{Dependency, Requirements};
use crate::plan::Step;
use crate::resolve::{Siblings, resolve_all};
use crate::spec::{asks_for, spec_name, with_wildcard};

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

#[cfg(test)]
mod tests {
    use rattler_conda_types::package::BuildString;

    use super::*;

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
